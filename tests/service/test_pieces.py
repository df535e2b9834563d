from keepgate_service.runs import pieces
from tests.support.desk import code, ok, point


def test_a_large_report_is_taken_run_by_run_and_can_be_sent_again(desk, monkeypatch):
    monkeypatch.setattr(pieces, "CHECKPOINTS_IN_A_PIECE", 1)
    desk.launch()
    pod = desk.pod()
    claim = pod.claim()
    first, second = (
        {"run": run["id"], "checkpoints": [point(0, 0, loss=run["seed"])]} for run in claim["runs"]
    )
    assert (
        code(pod.report(claim, [first, second | {"checkpoints": [point(7, 0)]}]), 422) == "unregistered_step"
    )
    assert [len(desk.get(f"runs/{run['id']}")["checkpoints"]) for run in claim["runs"]] == [1, 0]
    assert ok(pod.report(claim, [first | {"run": 98}, first, first | {"run": 99}]))["lost"] == [98, 99]
    ok(pod.finish(claim))
    assert desk.sheet()["verdict"] == "KEEP"
