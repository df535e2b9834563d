"""Requests made from the API's own OpenAPI document, valid or not, get no 5xx.

KEEPGATE_TEST_EXAMPLES and KEEPGATE_TEST_SEED give a longer run, or another.
"""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import hypothesis
import pytest
import requests
import schemathesis
import uvicorn
from hypothesis import strategies
from schemathesis import GenerationMode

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


def with_known(value, known, draw):
    if isinstance(value, list):
        return [with_known(item, known, draw) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: draw(strategies.sampled_from(known[key])) if key in known else with_known(item, known, draw)
        for key, item in value.items()
    }


def fuzz(desk, url, session, operation, known):
    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.one_of(*map(operation.as_strategy, GenerationMode)), strategies.data())
    def send(case, data):
        if data.draw(strategies.integers(0, 3)) < 3:
            case.path_parameters = with_known(dict(case.path_parameters), known, data.draw)
            case.body = with_known(case.body, known, data.draw)
        for member in MEMBERS:
            response = case.call(url, session, {"Authorization": f"Bearer {desk.tokens[member]}"})
            assert response.status_code < 500, response.text
            if response.status_code != 403:
                break

    send()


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


def test_no_request_gets_a_5xx(desk, url, session):
    known = things_that_exist(desk)
    document = desk.http.get("/openapi.json").json()
    operations = [result.ok() for result in schemathesis.openapi.from_dict(document).get_all_operations()]
    assert len(operations) == sum(map(len, document["paths"].values()))
    # Those that end things come last, or the others would find nothing to work on.
    endings = ("/stop", "/withdraw", "/change")
    for operation in sorted(
        operations, key=lambda each: each.method == "delete" or each.path.endswith(endings)
    ):
        fuzz(desk, url, session, operation, known)
