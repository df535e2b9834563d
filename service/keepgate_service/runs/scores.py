"""From the scores that a worker sends to those that go on record. All of it is done before the write lock."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from keepgate import protocol
from keepgate.canonical import sha256_hex
from keepgate.manifest import HeldOut, Manifest
from keepgate.rows.split import unpack_hits
from keepgate.rules.results import Pairings, Scores, metric_value
from keepgate.rules.row_reader import SubsetsRead, subsets_read
from keepgate.rules.stops import stop_rule
from keepgate.sheet.model import Sheet
from keepgate_service.context import Service
from keepgate_service.store.rows import row_reader

Given = protocol.Checkpoint | protocol.FreshScore


class Scorer:
    """For one request's scores on one panel or slice."""

    def __init__(self, service: Service, sheet: Sheet, manifest: Manifest, split: HeldOut) -> None:
        self._service, self._sheet, self._rows = service, sheet, split.rows
        self._reader = row_reader(service, manifest, split)

    def files_for_hits(self, scores: Iterable[Given]) -> list[bytes]:
        """Plain `hits` are stored like any other results by row, and each score is made to name its file."""
        files = []
        for given in scores:
            if given.hits and not given.by_row and (hits := unpack_hits(given.hits, self._rows)):
                from keepgate.rows.columns import pack

                files.append(pack({self._reader.hits_of: memoryview(hits)}))
                given.by_row = sha256_hex(files[-1])
        return files

    def scores(self, given: Given, *, is_stored: bool = True) -> Scores:
        """With the scores on subsets that the rules read."""
        scores = Scores({name: metric_value(value) for name, value in given.metrics.items()}, given.by_row)
        if not (self._subsets and is_stored):
            return scores
        return replace(scores, metrics={**scores.metrics, **self._reader.on_subsets(scores, self._subsets)})

    def count_for_stops(
        self,
        arm: str,
        seed: int,
        new: dict[int, Scores],
        recorded: Mapping[int, Any],
        baselines: Mapping[str, Scores],
    ) -> None:
        """Give each new checkpoint the wins and losses that the stop rules read there.

        A new one hides any on record at its step, which is then of a training that is being set aside.
        """
        for step in sorted(new):
            pairings = Pairings(reader=self._reader)
            stop_rule(self._sheet, arm, step, ChainMap(new, recorded), baselines, seed, pairings)  # type: ignore[arg-type]
            new[step] = replace(new[step], pairings=pairings.new)

    @cached_property
    def _subsets(self) -> SubsetsRead:
        return subsets_read(self._sheet)
