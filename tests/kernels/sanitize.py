"""Launches every kernel on small inputs, for `compute-sanitizer python -m tests.kernels.sanitize`.

The tests' own inputs are too large for `--tool racecheck`.
"""

import numpy as np

from keepgate_kernels.device import open_device
from keepgate_kernels.job import Run
from keepgate_kernels.jump import launch
from keepgate_kernels.rows import Corpus
from keepgate_kernels.trainers import TRAINERS

VOCABULARY = 300
BATCH = {"batches": 17, "context": 27}
HINGE = {"batches": 3, "batch_rows": 32, "context": 9}
# A trainer, how many runs share the launch, and their settings.
JOBS = [
    ("discrete", 1, BATCH),
    ("discrete", 3, BATCH),
    ("discrete", 1, BATCH | {"objective": "R", "start": "sixteen", "kept_cells": 16}),
    ("discrete", 1, BATCH | {"read": "flock", "schedule": "interleaved"}),
    ("discrete", 1, BATCH | {"read": "relation", "sweeps": 2, "schedule": "interleaved"}),
    ("discrete", 1, BATCH | {"coordinates": 4, "objective": "occupancy"}),
    ("discrete", 1, BATCH | {"guard": {"rows": 50, "every": 8, "slack": 0}}),
    ("discrete", 1, BATCH | {"batch_rows": 600, "capacity": True}),
    ("discrete", 1, {"rule": "jump", "read": "turn", "kept_cells": 256, "passes": 1}),
    ("discrete", 1, {"rule": "jump", "read": "port", "looks": 2, "copy_pointer": True, "passes": 1}),
    ("float_hinge", 1, HINGE | {"rivals": 8}),
    ("float_hinge", 1, HINGE | {"rival_set": "all"}),
    ("float_hinge", 1, HINGE | {"rival_set": "random", "straight_through": True, "address_term": True}),
    ("ngram", 1, {"order": 4}),
    ("ngram", 1, {"order": 3, "max_bytes": 36_000}),
]

if __name__ == "__main__":
    device = open_device("cuda")
    tokens = (2 + np.random.default_rng(0).zipf(1.3, 1500) % (VOCABULARY - 2)).astype(np.uint16)
    tokens[::100] = 0
    training, panel = (Corpus(part, part != 0, VOCABULARY) for part in (tokens, tokens[:100]))
    launch.ROWS_A_BLOCK = 400  # so that the jump rule has teams
    for name, runs, settings in JOBS:
        trainer = TRAINERS[name]
        config = trainer.config(**settings).resolve(VOCABULARY, len(training))
        job = trainer.job_class()(device, training, [Run(config, seed) for seed in range(runs)])
        job.advance(dict.fromkeys(range(runs), config.batches))
        job.score(0, panel)
        job.load(device, job.export(0), lambda: training).generate([0, 3, 4], 4)
        print(name, settings)
