"""Waiting for another process or thread."""

import time

WAIT_SECONDS = 120


def eventually(look, seconds=WAIT_SECONDS, describe=lambda: ""):
    """What `look()` gives once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s\n{describe()}"
        time.sleep(0.03)
    return found
