"""A sheet that waited in a lab of Keepgate 0.1 is released, run and judged in today's format."""

import json

from keepgate.verify.ledger import verify_ledger
from tests.frozen.conftest import only_the_first_format
from tests.support.desk import ok


@only_the_first_format
def test_a_waiting_sheet_is_released_and_judged_by_the_new_rules(frozen, old_desk):
    (folder, known), desk = frozen, old_desk
    secret = {"passphrase": known["passphrase"]}
    desk.tokens["pod-2"] = ok(desk.owner("members", name="pod-2", role="worker", **secret))["token"]
    desk.wait(desk.service.settings.release_seconds)
    sheet = ok(desk.release("unused", **secret))
    offer = {"name": "discrete", "code_digest": sheet["sheet"]["code"]["discrete"], "most_runs": 2}
    pod = desk.pod("pod-2", trainers=[offer])
    # Format 1 would have given a KEEP for scores on more rows than the panel has.
    ok(pod.finish(pod.claim()))
    judgement, export = desk.sheet("unused")["judgement"], desk.export()

    assert judgement["verdict"] == "blocked" and "rows is 500" in judgement["reason"]
    old = (folder / "ledger.jsonl").read_bytes().splitlines()
    assert export[: len(old)] == old
    assert {json.loads(line)["format"] for line in export[len(old) :]} == {2}
    assert "reason" not in json.loads(export[-1])["data"]
    assert verify_ledger(export, known["owner_key"], known["head"]).verdicts == 5
