"""Sheets run while faults strike. By default each kind of fault strikes once, on the production set-up.

A long run takes the embedded set-up too, and labs' code as a further kind of sheet:

    KEEPGATE_TEST_FAULTS=200 KEEPGATE_TEST_SEED=7 pytest tests/faults -s

The seed fixes which faults strike, in what order and for how long, but not what the processes are doing then.
"""

import contextlib
import os
import random
import time
from collections import Counter

import pytest

from tests.faults.invariants import INVARIANTS, Aftermath
from tests.faults.rig import LEASE_SECONDS, Rig
from tests.faults.workload import Workload, kinds_of_sheet, lab_code_sheet, write_command

FAULTS = int(os.environ.get("KEEPGATE_TEST_FAULTS", 0))
SEED = int(os.environ.get("KEEPGATE_TEST_SEED", 0))
PAST_THE_LEASE = LEASE_SECONDS + 0.7


def each_once(rig):
    """The service's own faults come apart from the workers', or a lost attempt would prove nothing."""
    yield [rig.pause_worker, rig.repeat_requests, rig.repeat_messages], PAST_THE_LEASE
    yield [rig.kill_worker, rig.drop_requests], 0.3
    yield [rig.drop_messages, rig.fill_disk], 0.5
    yield [rig.make_postgres_read_only], 0.3
    yield [rig.kill_redis, rig.kill_postgres], PAST_THE_LEASE
    yield [rig.misroute_requests, rig.kill_api], 0


def at_random(rig, chance, count):
    groups = rig.faults()
    while count:
        places = sorted(chance.sample(range(len(groups)), min(count, chance.randint(1, 3))))
        faults = [chance.choice(groups[place]) for place in places]
        count -= len(faults)
        is_long = rig.pause_worker in faults or chance.random() < 0.3
        yield faults, PAST_THE_LEASE if is_long else chance.uniform(0.05, 1.5)


def wait_for_work(rig, workload):
    since = len(rig.answered)

    def has_reported():
        workload.check()
        rig.check_alive()
        return any(path.endswith("/report") and status == 200 for path, _, status, _ in rig.answered[since:])

    rig.lab.eventually(has_reported)


@pytest.mark.timeout(300 + 20 * FAULTS)
@pytest.mark.parametrize("set_up", ["production", "embedded"] if FAULTS else ["production"])
def test_nothing_is_lost_or_run_twice(tmp_path, set_up):
    chance, command, struck = random.Random(SEED), write_command(tmp_path), Counter()
    kinds = kinds_of_sheet(command) | ({"code": lab_code_sheet(tmp_path)} if FAULTS else {})
    settings = {
        "disk_size": "512m" if FAULTS else "128m",
        "commands": command,
        "run_lab_code": "code" in kinds,
    }
    with Rig(tmp_path, set_up == "production", random.Random(SEED), **settings) as rig:
        workload = Workload(rig.lab, kinds)
        for kind in kinds:
            workload.make_fit(f"never-released-{kind}", kind)
        workload.decide_undisturbed()
        with workload.running():
            for faults, seconds in at_random(rig, chance, FAULTS) if FAULTS else each_once(rig):
                # Each blow must land on a lab that has got over the last, and is at work.
                wait_for_work(rig, workload)
                time.sleep(chance.uniform(0, 0.5 if FAULTS else 0.1))
                with contextlib.ExitStack() as stack:
                    for fault in faults:
                        stack.enter_context(fault())
                    time.sleep(seconds)
                struck.update(fault.__name__ for fault in faults)
        rig.check_alive()
        after = Aftermath(rig, workload)
        for invariant in INVARIANTS:
            invariant(after)
    assert FAULTS or struck.keys() == {fault.__name__ for group in rig.faults() for fault in group}
    attempts = Counter(each["outcome"] for record in after.records.values() for each in record["attempts"])
    print(f"\nfaults: {dict(struck)}\nsheets: {len(workload.released)}, attempts: {dict(attempts)}")
