"""The process that builds one dataset, so that its memory is never the service's.

It reads its job from standard input, and prints its progress as JSON lines. If the service dies, the next
line meets a broken pipe and ends it too.
"""

import json
import signal
import sys
import time

from keepgate.manifest import read_manifest
from keepgate.progress import Progress
from keepgate_service.blobs import BlobStore

from .build import build_dataset
from .job import BUILT, INDEXES, RESULT, WORK, Job, Result
from .overlaps import at_hand
from .recipe import DatasetError

QUIET_SECONDS = 0.1


def run(job: Job, progress: Progress) -> None:
    work = job.folder / WORK
    work.mkdir()
    blobs, sealed = (BlobStore(job.home / name, job.blob_url) for name in ("blobs", "sealed"))
    others = [
        at_hand(read_manifest(known.manifest), blobs, sealed, work, job.home / INDEXES, known.spent)
        for known in job.known
    ]
    try:
        result = Result(built=build_dataset(job.inputs, work / BUILT, job.recipe, others, progress))
        progress("storing", 0, 0)
    except DatasetError as error:
        result = Result(refusal=str(error))
    (work / RESULT).write_text(result.model_dump_json())


def main() -> None:
    last = ("", 0.0)

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if stage != last[0] or time.monotonic() - last[1] > QUIET_SECONDS:
            last = stage, time.monotonic()
            print(json.dumps({"stage": stage, "done": done, "total": total}), flush=True)

    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    run(Job.model_validate_json(sys.stdin.buffer.read()), progress)
