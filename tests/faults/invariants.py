"""What must hold after any faults, read from the ledger's export and the API as an outsider would."""

import json
import re
from collections import Counter, defaultdict
from datetime import datetime

from keepgate.verify.ledger import verify_ledger
from tests.faults.workload import UNDISTURBED

# The one metric that depends on the clock.
TIMED = "tokens_per_second"
OF_EARLIER_SHEETS = ("tries", "caveats")


def _untimed(metrics):
    return {name: value for name, value in metrics.items() if name != TIMED}


def _by_itself(judgement):
    """Less what depends on the sheets that came before."""
    if not isinstance(judgement, dict):
        return judgement
    return {key: _by_itself(value) for key, value in judgement.items() if key not in OF_EARLIER_SHEETS}


class Aftermath:
    def __init__(self, rig, workload):
        self.rig, self.workload, self.owner = rig, workload, rig.lab.owner
        self.lines = self.owner.download("/v1/ledger/export").splitlines()
        self.entries = [json.loads(line) for line in self.lines]
        self.by_kind = defaultdict(list)
        for entry in self.entries:
            self.by_kind[entry["kind"]].append(entry)
        self.records = {entry["data"]["run"]: entry["data"] for entry in self.by_kind["record"]}
        self.attempt_of = {
            (entry["data"]["claim"], run["id"]): run["attempt"]
            for entry in self.by_kind["claimed"]
            if entry["data"]["kind"] == "train"
            for run in entry["data"]["runs"]
        }
        self.reports = [
            (match[1], json.loads(request), json.loads(reply))
            for path, request, status, reply in rig.answered
            if status == 200 and (match := re.fullmatch(r"/v1/claims/(\w+)/report", path))
        ]

    def outcome(self, sheet):
        runs = {
            (run["arm"], run["seed"]): (
                run["status"],
                run["model_digest"],
                [
                    (point["step"], _untimed(point["metrics"]))
                    for point in self.records[run["id"]]["checkpoints"]
                ],
            )
            for run in self.owner.runs(sheet)
        }
        return _by_itself(self.owner.sheet(sheet)["judgement"]), runs


def the_ledger_verifies(after):
    verified = verify_ledger(after.lines, after.rig.lab.owner_key)
    assert verified.runs == len(after.records)


def no_run_without_a_release(after):
    released = after.workload.released
    assert {run["sheet"] for run in after.owner.runs()} == released.keys()
    assert Counter(entry["sheet"] for entry in after.by_kind["released"]) == Counter(released.keys())
    nonces = {entry["sheet"]: entry["data"]["release"]["nonce"] for entry in after.by_kind["released"]}
    assert all(entry["data"]["nonce"] == nonces[entry["sheet"]] for entry in after.by_kind["claimed"])


def one_record_for_each_run(after):
    recorded = Counter(entry["data"]["run"] for entry in after.by_kind["record"])
    assert recorded == Counter(run["id"] for run in after.owner.runs())


def nothing_is_stuck(after):
    states = {sheet["name"]: sheet["state"] for sheet in after.owner.sheets()}
    assert {states[name] for name in after.workload.released} == {"decided"}
    lab = after.rig.lab
    lab.eventually(lambda: not any(pod["busy"] for pod in after.owner.pods()["items"]), 30)
    lab.eventually(
        lambda: {pod["name"] for pod in after.owner.pods()["items"]} == {*after.rig.pod_names.values()}, 30
    )
    lab.eventually(lambda: not list(lab.home.glob("worker/*/outbox/*")), 30)


def the_results_are_those_of_an_undisturbed_run(after):
    expected = {kind: after.outcome(UNDISTURBED.format(kind)) for kind in after.workload.kinds}
    for name, kind in after.workload.released.items():
        found = after.outcome(name)
        assert found == expected[kind], (name, found, expected[kind])


def nothing_acknowledged_is_lost(after):
    for head in after.workload.heads:
        assert after.entries[head["seq"] - 1]["hash"] == head["hash"]
    assert after.reports
    for claim, report, reply in after.reports:
        for part in (part for part in report["runs"] if part["run"] not in reply["lost"]):
            record = after.records[part["run"]]
            kept = {point["step"]: _untimed(point["metrics"]) for point in record["checkpoints"]}
            assert all(kept[point["step"]] == _untimed(point["metrics"]) for point in part["checkpoints"])
            if part["end"]:
                attempt = record["attempts"][after.attempt_of[claim, part["run"]] - 1]
                assert attempt["outcome"] == part["end"]["outcome"], (claim, part["run"])
    for number, record in after.records.items():
        after.owner.download(f"/v1/runs/{number}/model", sha256=record["model_digest"])


def a_superseded_attempt_cannot_write(after):
    head = after.owner.ledger_head()
    members = {entry["data"]["claim"]: entry["actor"] for entry in after.by_kind["claimed"]}
    clients = {member: after.rig.lab.client(member) for member in set(members.values())}
    for (claim, run), attempt in after.attempt_of.items():
        if attempt < len(after.records[run]["attempts"]):
            late = {
                "run": run,
                "checkpoints": [{"step": 0, "metrics": {"top1": -1}}],
                "end": {"outcome": "fault"},
            }
            reply = clients[members[claim]].request(
                "POST", f"/v1/claims/{claim}/report", json={"runs": [late]}
            )
            assert reply["lost"] == [run]
    assert after.owner.ledger_head() == head


def only_harm_to_a_worker_costs_an_attempt(after):
    for number, record in after.records.items():
        for attempt in record["attempts"][:-1]:
            began, ended = (datetime.fromisoformat(attempt[key]) for key in ("started_at", "ended_at"))
            causes = {
                "lapsed": after.rig.harmed[attempt["pod"]],
                # A worker may look only when there is room again, and then blames its command.
                "error": after.rig.harmed[attempt["pod"]] + after.rig.disk_was_full,
            }
            spans = causes.get(attempt["outcome"], [])
            has_cause = any(start <= ended and began <= end for start, end in spans)
            assert has_cause or attempt["outcome"] == "gave_back", (number, attempt)


def no_request_met_a_fault_of_the_service(after):
    failed = [path for path, _, status, _ in after.rig.answered if status == 500]
    assert not failed, (failed, re.findall(r".*Traceback.*", after.rig.lab.service.output()))


INVARIANTS = [
    the_ledger_verifies,
    no_run_without_a_release,
    one_record_for_each_run,
    nothing_is_stuck,
    the_results_are_those_of_an_undisturbed_run,
    nothing_acknowledged_is_lost,
    a_superseded_attempt_cannot_write,
    only_harm_to_a_worker_costs_an_attempt,
    no_request_met_a_fault_of_the_service,
]
