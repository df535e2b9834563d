"""Work on a long stream of batches, with every core."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

# Each thread holds a batch and its temporary arrays, so more of them cost memory.
THREADS = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1, 8)


def in_threads[Given, Made](work: Callable[[Given], Made], batches: Iterable[Given]) -> Iterator[Made]:
    """`map`, in order, with only a few batches in memory. NumPy, Arrow and reading let other threads run."""
    batches = iter(batches)
    if len(first := list(islice(batches, 2))) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        waiting: deque[Future[Made]] = deque()
        for batch in chain(first, batches):
            waiting.append(pool.submit(work, batch))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
