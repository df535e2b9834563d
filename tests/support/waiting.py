"""Waiting for another process or thread."""

import time

WAIT_SECONDS = 120


def eventually(look, seconds=WAIT_SECONDS, describe=lambda: ""):
    """What `look()` gives once that is true."""
    began = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still waiting after {seconds} s\n{describe()}"
        # Looking takes a core from what is being waited for.
        time.sleep(min(0.15, 0.02 + waited / 10))
    return found
