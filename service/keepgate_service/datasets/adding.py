"""Adding a dataset: run the building process on an upload, and put what it made on record."""

import asyncio
import json
import sys
import threading
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.entries.datasets import DatasetAdded
from keepgate_service.context import Service
from keepgate_service.errors import Invalid
from keepgate_service.models import Dataset
from keepgate_service.store.datasets import require_unused_name, unsealed_splits
from keepgate_service.store.ledger import append
from keepgate_service.store.slices import remember_documents

from .recipe import BUILT, RESULT, Recipe
from .schemas import AddedDataset, describe

# A build may take gigabytes and every core, so each service process runs one at a time.
_building = threading.Lock()


async def build(folder: Path, boundary: str, recipe: Recipe) -> AsyncGenerator[bytes]:
    """Gives lines of progress. Closing it ends the process."""
    while not _building.acquire(blocking=False):
        yield b'{"stage": "waiting for another dataset", "done": 0, "total": 0}\n'
        await asyncio.sleep(0.2)
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.child", folder, boundary, recipe.model_dump_json()),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert process.stdout
            async for line in process.stdout:
                yield line
            if status := await process.wait():
                raise ChildProcessError(
                    f"building a dataset ended with status {status}: out of memory or disk?"
                )
        finally:
            if process.returncode is None:
                process.kill()
    finally:
        _building.release()


def register(service: Service, member: str, name: str, folder: Path) -> AddedDataset:
    """Store the files that `build` left in the folder, and enter the dataset in the ledger."""
    built = json.loads((folder / RESULT).read_bytes())
    if "refusal" in built:
        raise Invalid(built["refusal"], "dataset")
    manifest: dict[str, Any] = built["manifest"]
    sealed = {split[key] for split in manifest["sealed"] for key in ("file", "baselines")}
    unsealed = {split["baselines"] for split in unsealed_splits(manifest)}
    baselines = {digest: (folder / BUILT / digest).read_text() for digest in sorted(unsealed)}
    for path in (folder / BUILT).iterdir():
        if path.name in sealed:
            service.sealed.put(path.read_bytes())
        # Two tiny splits can have the same baselines.
        if path.name not in sealed or path.name in unsealed:
            service.blobs.adopt(path)
    text = canonical_json(manifest)
    with service.write() as db:
        require_unused_name(db, name)
        dataset = Dataset(
            name=name, digest=sha256_hex(text), manifest=text.decode(), added_by=member, added_at=db.now
        )
        db.add(dataset)
        remember_documents(db, manifest, built["held_out"])
        entry = DatasetAdded(name=name, digest=dataset.digest, manifest=manifest, baselines=baselines)
        append(db, member, None, entry)
    with service.read() as db:
        return AddedDataset(**dict(describe(db, dataset)), duplicates=built["duplicates"])
