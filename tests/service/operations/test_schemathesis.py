"""Requests made from the API's own OpenAPI document, valid or not, get no 5xx.

KEEPGATE_TEST_EXAMPLES and KEEPGATE_TEST_SEED give a longer run, or another.
"""

import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests
import uvicorn

from keepgate.protocol import MAX_WAIT_SECONDS
from tests.support.desk import PASSPHRASE, ok, point

EXAMPLES = int(os.environ.get("KEEPGATE_TEST_EXAMPLES", 4))
SEED = int(os.environ.get("KEEPGATE_TEST_SEED", 0))
MEMBERS = ("owner", "lab-a", "lab-b", "pod-1")


def things_that_exist(desk):
    """Made-up names would get no further than a 404."""
    desk.decide("decided")
    desk.launch("running")
    pod = desk.pod()
    claim = pod.claim()
    ok(pod.each(claim, checkpoints=[point(0, 1)]))
    desk.fit("fit")
    return {
        "name": ["decided", "running", "fit", "text"],
        "run": [1, claim["runs"][0]["id"]],
        "claim": [claim["id"]],
        "pod": [pod.id],
        "passphrase": [PASSPHRASE],
    }


def with_known(value, known, chance):
    if isinstance(value, list):
        return [with_known(item, known, chance) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: chance.choice(known[key]) if key in known else with_known(item, known, chance)
        for key, item in value.items()
    }


def cases_for(operation):
    import hypothesis
    from schemathesis import GenerationMode

    made = []

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(hypothesis.strategies.one_of(*map(operation.as_strategy, GenerationMode)))
    def make(case):
        # A valid wait for work would be sat out in full.
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            if 0 < float(case.query["wait"]) <= MAX_WAIT_SECONDS:
                case.query["wait"] = 0.01
        made.append(case)

    make()
    return made


@pytest.fixture(scope="module")
def cases(api):
    """Making them costs more than sending them, so both databases get the same."""
    # Here, because every process of the suite imports this file, and only one needs these slow imports.
    import schemathesis

    document = api.get("/openapi.json").json()
    operations = [result.ok() for result in schemathesis.openapi.from_dict(document).get_all_operations()]
    assert len(operations) == sum(map(len, document["paths"].values()))
    # Those that end things come last, or the others would find nothing to work on.
    endings = ("/stop", "/withdraw", "/change")
    operations.sort(key=lambda each: each.method == "delete" or each.path.endswith(endings))
    return [case for operation in operations for case in cases_for(operation)]


@pytest.fixture
def url(api):
    """On a real socket, since the server's own parsing of a request is part of the test."""
    server = uvicorn.Server(uvicorn.Config(api.app, lifespan="off", log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(server.run, [listener])
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True


@pytest.fixture
def session():
    with requests.Session() as session:
        session.trust_env = False
        yield session


def test_no_request_gets_a_5xx(cases, desk, url, session):
    known, chance = things_that_exist(desk), random.Random(SEED)
    for case in cases:
        if chance.random() < 0.75:
            case.path_parameters = with_known(dict(case.path_parameters), known, chance)
            case.body = with_known(case.body, known, chance)
        for member in MEMBERS:
            response = case.call(url, session, {"Authorization": f"Bearer {desk.tokens[member]}"})
            assert response.status_code < 500, f"{case.as_curl_command()}\n{response.text}"
            if response.status_code != 403:
                break
