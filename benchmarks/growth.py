"""What must stay cheap as a lab grows, on each database: `python -m benchmarks.growth`.

The service's CPU for 32 seeds with 100 checkpoints and then with 999; an idle pod's claim while 150 released
sheets are held; and the time from a release to a real worker's claim, with no broker.
"""

import json
import statistics
import time
import uuid
from datetime import datetime

import click

from benchmarks.labs import join_request
from benchmarks.load import DATABASES, lab_on
from benchmarks.timing import Wire, cpu_seconds
from keepgate import signing
from tests.support.lab import Lab
from tests.support.small import sheet_text

SEEDS, HELD, TRIES = 32, 150, 9


def claim(wire: Wire, pod: str) -> dict | None:
    return wire.json("POST", "/v1/claims", {"id": uuid.uuid4().hex, "pod": pod})


def checkpoints_cpu(lab: Lab, wire: Wire, pod: str, count: int) -> float:
    """From the claim to the verdict. Each report has one checkpoint of every seed, as a worker's does."""
    steps = list(range(count + 1))
    settings = {"seeds": list(range(SEEDS)), "config": {"batches": count}, "checkpoints": steps[1:-1]}
    name = lab.launch(sheet_text(f"points-{count}", **settings))
    before, taken = cpu_seconds(lab.service.process.pid), claim(wire, pod)
    assert taken
    for step in steps:
        runs = [
            {
                "run": run["id"],
                "checkpoints": [{"step": step, "metrics": {"rows": 500, "top1": 300 + run["seed"]}}],
            }
            for run in taken["runs"]
        ]
        if step == count:
            for part in runs:
                part["end"] = {"outcome": "fault", "reason": "there is no model in this benchmark"}
        wire.json("POST", f"/v1/claims/{taken['id']}/report", {"runs": runs})
    lab.decided(name)
    return cpu_seconds(lab.service.process.pid) - before


def idle_claim(lab: Lab, wire: Wire, pod: str) -> float:
    lab.owner.hold("benchmark", "held")
    for number in range(HELD):
        lab.launch(sheet_text(f"held-{number}", tags=["held"], config={"batches": 200 + number}))
    times = []
    for _ in range(5 * TRIES):
        began = time.perf_counter()
        assert claim(wire, pod) is None
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def release_to_claim(lab: Lab) -> float:
    """By the ledger's own times. The worker's home is not the lab's, so it knows of no broker."""
    lab.start_worker(home=lab.folder / "pod", broker_url=None)
    times = []
    for number in range(TRIES):
        name = lab.decide(sheet_text(f"quick-{number}", config={"batches": 20 + number}))["name"]
        entries = lab.owner.download("/v1/ledger", params={"sheet": name})
        at = {entry["kind"]: datetime.fromisoformat(entry["at"]) for entry in json.loads(entries)["items"]}
        times.append((at["claimed"] - at["released"]).total_seconds())
    return statistics.median(times)


@click.command(help=__doc__)
@click.option("--database", "databases", type=click.Choice(DATABASES), multiple=True, default=DATABASES)
def main(databases: tuple[str, ...]) -> None:
    # No figure here includes the passphrase, whose real cost would add a minute to the releases.
    signing.ARGON2_COST = {"memory_cost": 32, "iterations": 1, "lanes": 1}
    for database in databases:
        with lab_on(database, lease_seconds=3600) as lab:
            lab.add_dataset()
            wire, pod = Wire(lab.port, lab.tokens["local-worker"]), join_request("made-up")
            wire.send("POST", "/v1/pods", pod.model_dump_json().encode())
            few, many = (checkpoints_cpu(lab, wire, pod.id, count) for count in (100, 999))
            click.echo(
                f"{database}: 100 and 999 checkpoints: {few:.2f} and {many:.2f} s of CPU, {many / few:.1f}x"
            )
            click.echo(f"{database}: an idle claim: {1000 * idle_claim(lab, wire, pod.id):.1f} ms")
            click.echo(f"{database}: release to claim: {1000 * release_to_claim(lab):.0f} ms")


if __name__ == "__main__":
    main()
