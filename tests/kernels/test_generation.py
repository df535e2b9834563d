import numpy as np
import pytest

from keepgate_kernels.errors import ModelError
from keepgate_kernels.generation import generate, tokens_per_second
from tests.kernels import reference as ref
from tests.kernels import samples


@pytest.mark.parametrize("read", samples.READS)
def test_generation_is_the_references_predictions(device, read):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        model = samples.random_model(rng, 30, **samples.model_settings(rng, read, (4, 12, 27)))
        state = ref.state_of(model)
        prompt = [5, 0, *rng.integers(1, 30, samples.pick(rng, 0, 6, 300)).tolist()]
        row, expected = prompt[1:], []
        for _ in range(15):
            expected.append(ref.write(state, ref.read(state, row), 0)["top8"][0])
            row = [*row, expected[-1]] if expected[-1] else [0]
        assert generate(device, model, prompt, 15) == expected


def test_the_rate_is_a_positive_integer(device):
    rate = tokens_per_second(
        device, samples.random_model(np.random.default_rng(0), 30), samples.corpus(30, 99)
    )
    assert isinstance(rate, int) and rate > 0


@pytest.mark.parametrize(("prompt", "count"), [([], 1), ([30], 1), ([-1], 1), ([0], -1), ([0], 10**9)])
def test_bad_requests_are_refused(device, prompt, count):
    with pytest.raises(ModelError):
        generate(device, samples.random_model(np.random.default_rng(0), 30), prompt, count)
