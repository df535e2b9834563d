"""Starts the process that builds one dataset. For a small one, most of its time goes on imports."""

from keepgate import startup

startup.begin()
with startup.models_built_on_use():
    from .child import main
startup.loaded()
main()
