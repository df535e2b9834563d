"""Reports and logs, from output as real training code prints it."""

import numpy as np
import pytest

from keepgate.rows.columns import unpack
from keepgate.trainer import current
from keepgate_workers.log import Log
from keepgate_workers.programs.curve import Curve
from keepgate_workers.programs.lines import BadReport
from keepgate_workers.scored import rows_file

REPORT = b'{"step": 10, "metrics": {"val/loss": 2.5}}'


def final_scores(*chunks, has_end=True):
    curve = Curve([0, 10] if has_end else [0], ["val/loss"], 4, needs_hits=False, has_end=has_end)
    for chunk in (*chunks, b"\n"):
        for line in curve.reader.feed(chunk):
            curve.take(line)
    return [(point.step, point.metrics) for point in curve.ready(has_ended=True)]


@pytest.mark.parametrize(
    "text",
    [
        b"\r 50%|#####     | 5/10\r" + REPORT,
        b"\r 50%|#####     | 5/10 {loss}" + REPORT,
        b"[default0]:" + REPORT,
        b"\xef\xbb\xbf" + REPORT + b"\r\n",
        b"\x1b[32m" + REPORT + b"\x1b[0m",
        REPORT * 4 + b"\n\n\n",
        REPORT.replace(b"10", b"10.0"),
        b'{"config": 1} {"broken ' + b"\xff " + REPORT,
    ],
)
def test_a_report_is_read_whatever_surrounds_it_and_however_it_is_cut(text):
    expected = [(10, {"val/loss": "2.5"})]
    assert final_scores(text) == final_scores(*(bytes([byte]) for byte in text)) == expected


def test_with_no_last_step_the_highest_step_reported_is_the_result():
    earlier = b'{"step": 7, "metrics": {"val/loss": %d}}\n'
    assert final_scores(earlier % 1, earlier % 2, REPORT, earlier % 3, has_end=False) == [
        (0, {"val/loss": "2.5"})
    ]
    assert final_scores(earlier % 1, b'{"metrics": {"val/loss": 4}}', has_end=False) == [(0, {"val/loss": 4})]
    with pytest.raises(BadReport, match="two values"):
        final_scores(earlier % 1, earlier % 2, has_end=False)


@pytest.mark.parametrize("redraw", [b"\r%5d/60000 |####      |", b"\n\r%5d/60000 |####      |\x1b[A"])
def test_a_warning_among_many_redraws_stays_in_the_log(redraw):
    text = b"".join(redraw % step + b"careful!\r\n" * (step == 30_000) for step in range(60_000))
    log = Log()
    for start in range(0, len(text), 65_536):
        log.add(text[start : start + 65_536])
    assert b"careful!" in log.content() and b"59999/60000" in log.content()
    assert len(log.content()) < 1000


def test_the_helper_reports_numpy_scalars(tmp_path, monkeypatch, capfdbinary):
    (tmp_path / "run.json").write_text('{"seed": 3}')
    (tmp_path / "config.json").write_text('{"limit": 1.0}')
    monkeypatch.setenv("KEEPGATE_RUN", str(tmp_path))
    run = current()
    run.log(np.int64(10), {"val/loss": np.float32(2.5)})
    assert (run.seed, run.config, run.start) == (3, {"limit": 1.0}, None)
    assert final_scores(capfdbinary.readouterr().out) == [(10, {"val/loss": "2.5"})]


def test_results_by_row_for_several_metrics_become_one_file():
    def rows(*fields):
        curve = Curve([10], ["top1", "val/loss"], 4, needs_hits=True, has_end=True)
        for line in curve.reader.feed(b"".join(b'{"step": 10, %s}\n' % each for each in fields)):
            curve.take(line)
        (point,) = curve.ready(has_ended=True)
        return {name: list(column) for name, column in unpack(rows_file(point, "top1"), 4).items()}

    losses = b'"by_row": {"val/loss": [0.5, 2, 1e-3, 0], "undeclared": 1}'
    assert rows(losses, b'"hits": "0110"', losses) == {"top1": [0, 1, 1, 0], "val/loss": [0.5, 2, 0.001, 0]}
    for wrong in (b"[1, 2, 3]", b"[1, 2, 3, null]", b"[1, 2, 3, NaN]", b'"0120"'):
        with pytest.raises(BadReport, match="4 numbers, one for each row"):
            rows(b'"by_row": {"val/loss": %s}' % wrong)
    with pytest.raises(BadReport, match="two values"):
        rows(losses, losses.replace(b"0.5", b"0.6"))
