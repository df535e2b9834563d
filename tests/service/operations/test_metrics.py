import errno
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.desk import code, ok


def scrape(desk):
    text = desk.http.get("/metrics", headers={"Authorization": f"Bearer {desk.tokens['viewer']}"}).text
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_the_metrics_show_the_lab(desk):
    desk.launch("done")
    pod = desk.pod(usd_per_hour="3.6")
    ok(pod.finish(pod.claim(), seconds=100))
    desk.fit("waits")
    desk.service.settings.lease_seconds = 3600
    desk.wait(600)
    found = scrape(desk)
    assert [found["keepgate_sheets", state] for state in ("decided", "fit", "running")] == [1, 1, 0]
    assert (found["keepgate_runs", "finished"], found["keepgate_runs", "failed"]) == (2, 0)
    assert found["keepgate_longest_wait_seconds", "fit"] >= 600
    assert (found["keepgate_pods",], found["keepgate_idle_pods",]) == (1, 1)
    assert (found["keepgate_usd_per_hour",], found["keepgate_usd_spent",]) == (3.6, 0.2)
    assert found["keepgate_ledger_entries",] == len(desk.export())


def test_requests_are_counted_by_route_so_that_a_stranger_adds_no_series(desk):
    def ask(name):
        assert code(desk.send("viewer", "GET", f"sheets/{name}"), 404)
        assert desk.http.request(name, f"/v1/{name}").status_code == 404

    ask("ONE")
    scrape(desk)
    before = scrape(desk)
    ask("TWO")
    after, series = scrape(desk), ("keepgate_requests_total", "GET", "/v1/sheets/{name}", "404")
    assert after.keys() == before.keys()
    assert after[series] == before[series] + 1


def test_a_full_disk_is_alive_but_not_ready(desk, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert desk.http.get("/readyz").is_success
    monkeypatch.setattr(Path, "write_bytes", full)
    assert code(desk.http.get("/readyz"), 503) == "unavailable"
    assert desk.http.get("/healthz").is_success
