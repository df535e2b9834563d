"""A machine with several cards: a worker process for each, all of them one pod."""

import contextlib
import itertools
import os
import queue
import signal
import subprocess
from functools import partial

from keepgate.errors import KeepgateError
from keepgate.local import Child, Supervisor
from keepgate_workers.settings import WorkerSettings
from keepgate_workers.signals import next_of

# One that refuses to go on after this long has met something that a new process may get over.
SETTLED_SECONDS = 30


def shares_of_cards(settings: WorkerSettings) -> list[str]:
    """What CUDA_VISIBLE_DEVICES should be for each worker."""
    if settings.pod_id or "cuda" not in (settings.devices or ["cuda"]):
        return []
    cards = []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        cards = visible.replace(",", " ").split()
    else:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.check_output(["nvidia-smi", "-L"], text=True, stderr=subprocess.DEVNULL)
            cards = [
                str(number) for number in range(sum(line.startswith("GPU") for line in listed.splitlines()))
            ]
    shares = itertools.batched(cards, settings.cards_per_run)
    return [",".join(share) for share in shares if len(share) == settings.cards_per_run]


def serve_cards(settings: WorkerSettings, shares: list[str], pod: str) -> None:
    """Returns once every worker has ended, on a signal or for want of work."""
    shared = settings.model_copy(update={"pod_id": pod, "pod_workers": len(shares)})
    statuses: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def is_over(status: int, seconds: float) -> bool:
        if over := status == 0 or (status == 1 and seconds < SETTLED_SECONDS):
            statuses.put(status)
        return over

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: statuses.put(None))
    with contextlib.ExitStack() as stack:
        supervisors = []
        for share in shares:
            variables = shared.as_variables() | {"CUDA_VISIBLE_DEVICES": share}
            start = partial(Child, ["keepgate_workers"], variables)
            supervisors.append(
                stack.enter_context(Supervisor(f"the worker for card {share}", start, is_over))
            )
        # A signal ends them all. One card that cannot work leaves the others to it.
        arriving = (next_of(statuses) for _ in shares)
        ended = list(itertools.takewhile(lambda status: status is not None, arriving))
        for supervisor in supervisors:
            supervisor.ask_to_stop()
    if len(ended) == len(shares) and any(ended):
        raise KeepgateError("a card's worker could not go on; its own message is above")
