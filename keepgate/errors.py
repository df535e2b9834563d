"""The base of every error that Keepgate raises on purpose."""


class KeepgateError(Exception):
    """Its message is fit to show a user: what was wrong, where, and what to do next."""
