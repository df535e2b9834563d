"""From an adapter's updates to as few requests as their size allows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from keepgate.canonical import sha256_hex
from keepgate.files import digest_of
from keepgate.protocol import MAX_FILES_IN_REPORT, MAX_REPORT_BYTES, Ending, Report, RunReport, Snapshot
from keepgate_workers.task import File, Update

INLINE_BYTES = 2**20
# Leaves room for base64, and for the one run that passes the mark.
BATCH_BYTES = MAX_REPORT_BYTES // 4
MAX_REASON = 2000

Files = dict[str, File]


def clean_reason(text: str) -> str:
    return text.replace("\0", "").encode(errors="replace").decode()[:MAX_REASON]


def run_report(update: Update, seconds: float) -> tuple[RunReport, Files]:
    """The report, and the files that it names."""
    digests: dict[File, str] = {}

    def name(file: File) -> str:
        if file not in digests:
            digests[file] = digest_of(file) if isinstance(file, Path) else sha256_hex(file)
        return digests[file]

    report = RunReport(run=update.task.run, checkpoints=[update.checkpoint] if update.checkpoint else [])
    if update.checkpoint and update.rows:
        update.checkpoint.by_row, update.checkpoint.hits = name(update.rows), None
    if update.checkpoint and update.checkpoint_model is not None:
        update.checkpoint.model = name(update.checkpoint_model)
    if update.snapshot:
        report.snapshot = Snapshot(step=update.snapshot[0], digest=name(update.snapshot[1]))
    if update.outcome:
        report.end = Ending(
            outcome=update.outcome,
            reason=clean_reason(update.reason),
            model=None if update.model is None else name(update.model),
            weights_digest=update.weights,
            log=name(update.log) if update.log else None,
            outputs={output: name(file) for output, file in update.outputs.items()},
            seconds=seconds,
        )
    return report, {digest: file for file, digest in digests.items()}


def batches(runs: Iterable[tuple[RunReport, Files]]) -> Iterator[tuple[Report, Files]]:
    """Small files ride in the report; the others come with it, to be uploaded first."""
    report, size = Report(runs=[]), 0
    uploads: Files = {}
    for run, files in runs:
        report.runs.append(run)
        size += sum(len(checkpoint.hits or b"") for checkpoint in run.checkpoints)
        for digest, file in files.items():
            length = file.stat().st_size if isinstance(file, Path) else len(file)
            if length <= INLINE_BYTES and size <= BATCH_BYTES and len(report.files) < MAX_FILES_IN_REPORT:
                report.files.append(file.read_bytes() if isinstance(file, Path) else file)
                size += length
            else:
                uploads[digest] = file
        if size > BATCH_BYTES:
            yield report, uploads
            report, uploads, size = Report(runs=[]), {}, 0
    if report.runs:
        yield report, uploads
