"""A KEEP of Keepgate 0.1 keeps its words, and is shown with the standing that its records support."""

import json

from keepgate.verify.ledger import verify_ledger
from tests.frozen.conftest import only_the_first_format


@only_the_first_format
def test_an_earlier_keep_is_provisional(frozen, old_desk):
    (folder, _), desk = frozen, old_desk
    lines = (folder / "ledger.jsonl").read_bytes().splitlines()
    said = {entry["sheet"]: entry["data"] for entry in map(json.loads, lines) if entry["kind"] == "verdict"}
    kept = [name for name in said if said[name]["verdict"] == "KEEP"]
    assert verify_ledger(lines).provisional_keeps == len(kept) > 0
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
