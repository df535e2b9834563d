from functools import cache

import pytest

from keepgate_kernels import host
from keepgate_kernels.device import has_gpu, open_device
from tests.support import machine

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="no GPU")]
host_with_teams = cache(lambda: host.HostDevice(team=8))


# With a wider scope, pytest would sort the tests by device, and build each module's fixtures once for each.
@pytest.fixture(params=["host", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return open_device(request.param)


@pytest.fixture(params=["host", "host teams", pytest.param("cuda", marks=needs_gpu)])
def any_team_device(request):
    """Also the host with teams of blocks, which runs the look-ahead and the sharing that a GPU does."""
    return host_with_teams() if request.param == "host teams" else open_device(request.param)


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def cuda(request):
    return open_device(request.param)


@pytest.fixture
def quick_polls(monkeypatch):
    """The host asks sooner whether to halt, so that less is run before it does."""
    monkeypatch.setattr(host, "POLL_SECONDS", 0.001)
    with machine.waking_promptly():
        yield
