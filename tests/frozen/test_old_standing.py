"""A KEEP of Keepgate 0.1 keeps its words, and is shown with the standing that its records support."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

from keepgate.verify.ledger import verify_ledger
from keepgate_service.bootstrap import open_service
from keepgate_service.operations.backup import DATABASE
from keepgate_service.settings import Settings
from tests.support.desk import Desk


def test_an_earlier_keep_is_provisional(api, tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    (tmp_path / "backup" / DATABASE).rename(tmp_path / "backup" / "keepgate.sqlite")
    lines = (tmp_path / "ledger.jsonl").read_bytes().splitlines()
    said = {entry["sheet"]: entry["data"] for entry in map(json.loads, lines) if entry["kind"] == "verdict"}
    kept = [name for name in said if said[name]["verdict"] == "KEEP"]
    assert verify_ledger(lines).provisional_keeps == len(kept) > 0
    settings, known = Settings(home=tmp_path / "backup"), json.loads((tmp_path / "known.json").read_text())
    open_service(settings).close()
    desk = Desk(api, settings, {"tokens": {"viewer": known["token"]}})
    with closing(desk.service):
        for name in kept:
            sheet = desk.sheet(name)
            judgement = sheet["judgement"]
            assert (sheet["standing"], judgement["standing"]) == ("provisional", "provisional")
            assert judgement["reason"] == said[name]["reason"]
            assert "no_test" in [caveat["code"] for caveat in judgement["caveats"]]
            assert judgement["tries"]["sheets"] == list(said).index(name) + 1
            report = desk.send("viewer", "GET", f"sheets/{name}/report").text
            assert "provisional KEEP" in report.partition("\n")[0]
        runs = desk.get("runs", verdict="KEEP")["items"]
        assert {run["standing"] for run in runs} == {"provisional"}
