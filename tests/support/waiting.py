"""Waiting for another process or thread."""

import time

WAIT_SECONDS = 120


def eventually(look, seconds=WAIT_SECONDS, describe=lambda: ""):
    """What `look()` gives once that is true."""
    began = looked = time.monotonic()
    while not (found := look()):
        now = time.monotonic()
        assert now - began < seconds, f"still waiting after {seconds} s\n{describe()}"
        # Looking takes a core from what is being waited for, so a costly look is followed by a longer pause.
        time.sleep(min(0.1, 0.02 + (now - began) / 10) + min(0.4, 4 * (now - looked)))
        looked = time.monotonic()
    return found
