"""Adding a dataset: run the building process on an upload, and put what it made on record."""

import asyncio
import json
import shutil
import sys
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from anyio.to_thread import run_sync
from sqlalchemy import func, select

from keepgate.canonical import sha256_hex
from keepgate.entries.datasets import DatasetAdded
from keepgate.manifest import Manifest, read_manifest
from keepgate_service.context import Db, Service
from keepgate_service.errors import Invalid
from keepgate_service.models import Dataset, Survey
from keepgate_service.store.datasets import require_unused_name
from keepgate_service.store.ledger import append
from keepgate_service.store.slices import remember_overlaps, spent_slices

from .inputs import Inputs
from .job import BUILT, INDEXES, RESULT, WORK, Built, Job, Known, Result
from .recipe import Recipe
from .schemas import AddedDataset, describe

# A build may take gigabytes and every core, so each service process runs one at a time.
_building = threading.Lock()


async def add(
    service: Service, member: str, name: str, folder: Path, inputs: Inputs, recipe: Recipe
) -> AsyncGenerator[bytes | AddedDataset]:
    """Gives lines of progress, and last the dataset. Closing it ends the building process."""
    while not _building.acquire(blocking=False):
        yield b'{"stage": "waiting for another dataset", "done": 0, "total": 0}\n'
        await asyncio.sleep(0.2)
    try:
        added = None
        while added is None:
            job = await run_sync(job_for, service, folder, inputs, recipe)
            async with aclosing(_build(job)) as lines:
                async for line in lines:
                    yield line
            added = await run_sync(register, service, member, name, job)
        yield added
    finally:
        _building.release()


def job_for(service: Service, folder: Path, inputs: Inputs, recipe: Recipe) -> Job:
    shutil.rmtree(folder / WORK, ignore_errors=True)
    with service.read() as db:
        texts = db.scalars(select(Dataset.manifest).order_by(Dataset.id)).all()
        spent = {text: spent_slices(db, read_manifest(text)) for text in texts}
    return Job(
        folder=folder,
        inputs=inputs,
        recipe=recipe,
        known=[Known(manifest=text, spent=files) for text, files in spent.items()],
        datasets=len(texts),
        home=service.settings.home,
        blob_url=service.settings.blob_url,
    )


async def _build(job: Job) -> AsyncGenerator[bytes]:
    pipe = asyncio.subprocess.PIPE
    command = sys.executable, "-P", "-m", __package__
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    try:
        assert process.stdin and process.stdout
        process.stdin.write(job.model_dump_json().encode())
        process.stdin.close()
        async for line in process.stdout:
            yield line
        if status := await process.wait():
            raise ChildProcessError(f"building a dataset ended with status {status}: out of memory or disk?")
    finally:
        if process.returncode is None:
            process.kill()


def register(service: Service, member: str, name: str, job: Job) -> AddedDataset | None:
    """Store what the job made, and enter it in the ledger.

    Gives None if another process has added a dataset meanwhile, which this one was not compared with.
    """
    result = Result.model_validate_json((job.folder / WORK / RESULT).read_bytes())
    if not (built := result.built):
        raise Invalid(result.refusal, "dataset")
    manifest, folder = read_manifest(built.manifest), job.folder / WORK / BUILT
    baselines = {split.baselines: (folder / split.baselines).read_text() for split in manifest.unsealed}
    _store(service, manifest, folder)
    with service.write() as db:
        require_unused_name(db, name)
        if db.scalar(select(func.count(Dataset.id))) != job.datasets:
            return None
        _remember_overlaps(db, built)
        digest = sha256_hex(built.manifest.encode())
        dataset = Dataset(name=name, digest=digest, manifest=built.manifest, added_by=member, added_at=db.now)
        db.add(dataset)
        db.merge(Survey(dataset=digest))
        entry = DatasetAdded(
            name=name,
            digest=digest,
            manifest=json.loads(built.manifest),
            baselines=baselines,
            overlaps=built.overlaps,
            left_out=built.left_out,
        )
        append(db, member, None, entry)
    with service.read() as db:
        return AddedDataset(
            **dict(describe(db, dataset)), duplicates=built.duplicates, left_out=built.left_out
        )


def _store(service: Service, manifest: Manifest, folder: Path) -> None:
    public = manifest.run_inputs.union(*(split.files for split in manifest.unsealed))
    sealed = {digest for split in manifest.sealed for digest in split.files}
    for digest in sealed:
        # Two tiny splits can have the same baselines.
        path = Path(shutil.copy(folder / digest, folder / "copy")) if digest in public else folder / digest
        service.sealed.adopt(path, digest)
    for digest in public:
        service.blobs.adopt(folder / digest, digest)
    indexes = service.settings.home / INDEXES
    indexes.mkdir(exist_ok=True)
    for path in (path for digest in public | sealed for path in (folder / INDEXES).glob(f"{digest}-*")):
        shutil.move(path, indexes / path.name)


def _remember_overlaps(db: Db, built: Built) -> None:
    """The build leaves out what would expose another dataset's slice. This refuses whatever it missed."""
    touched = {overlap.split for overlap in built.overlaps}
    stored = db.execute(select(Dataset.name, Dataset.manifest)).all()
    others = {name: read_manifest(text) for name, text in stored if any(file in text for file in touched)}
    before = {name: spent_slices(db, manifest) for name, manifest in others.items()}
    remember_overlaps(db, built.overlaps)
    for name, manifest in others.items():
        if spent_slices(db, manifest) != before[name]:
            raise Invalid(
                f"these files would let labs read a sealed slice of {name}; add them once that is spent, "
                "or use other data",
                "dataset",
            )
