import pytest

from tests.kernels.samples import corpus


@pytest.fixture(scope="session")
def training():
    return corpus(300, 3000)
