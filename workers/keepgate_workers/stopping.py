"""The stop rules of one run, worked out as the service will, so that it ends at the checkpoint itself."""

from msgspec.structs import replace

from keepgate.protocol import Checkpoint, ClaimedRun
from keepgate.records import baseline_scores
from keepgate.rows.columns import pack, unpack
from keepgate.rows.split import Columns, unpack_hits
from keepgate.rows.stored import split_rows
from keepgate.rules.results import Pairings, Scores
from keepgate.rules.row_reader import RowReader, subsets_read
from keepgate.rules.stops import stop_rule
from keepgate.sheet.model import Sheet
from keepgate_workers.inputs import Dataset
from keepgate_workers.scored import Scored


class StopRules:
    """A rule on an earlier attempt's rows is unknown here. The service then says when to stop."""

    def __init__(self, sheet: Sheet, dataset: Dataset, run: ClaimedRun) -> None:
        self._sheet, self._run, self._subsets = sheet, run, subsets_read(sheet)
        panel = self._panel = dataset.manifest.panel
        self._baselines = baseline_scores(dataset.file(panel.baselines).content.decode())
        self._recorded = {point.step: Scores(point.metrics) for point in run.checkpoints}
        self._columns: dict[str, Columns] = {}
        self._reader = RowReader(
            lambda: split_rows(panel, lambda digest: dataset.file(digest).buffer),
            self._columns.__getitem__,
            sheet.terms.main,
        )

    def __call__(self, point: Checkpoint) -> str | None:
        scores = Scores(point.metrics)
        if self._sheet.needs_hits:
            scores = replace(scores, by_row=self._kept(point))
            scores = replace(scores, metrics=point.metrics | self._reader.on_subsets(scores, self._subsets))
        self._recorded[point.step] = scores
        arm, seed, pairings = self._run.arm, self._run.seed, Pairings(reader=self._reader)
        return stop_rule(self._sheet, arm, point.step, self._recorded, self._baselines, seed, pairings)

    def _kept(self, point: Checkpoint) -> str:
        hits = unpack_hits(point.hits, self._panel.rows) if point.hits else None
        columns = unpack(pack(point.columns), self._panel.rows) if isinstance(point, Scored) else {}
        name = f"step {point.step}"
        self._columns[name] = {self._reader.hits_of: hits, **columns} if hits else columns
        return name
