"""A step looks at `stride` more tokens. The model is the commonest so far, and the seed that made it."""

import json

import numpy as np

from keepgate_kernels.job import Score


class ToyModel:
    def __init__(self, device, file, training=None):
        self.guess, self.vocabulary, _ = json.loads(file)

    def score(self, panel):
        lucky = panel.tokens[panel.positions] == self.guess
        return Score({"lucky": int(lucky.sum()), "unlucky": int((~lucky).sum())}, {"lucky": lucky})

    def generate(self, prompt_ids, count):
        return [self.guess] * count

    def timings(self, panel):
        return {}


class ToyJob:
    KERNELS = ()
    load = ToyModel

    def __init__(self, device, training, runs):
        self.training, self.runs, self.faults = training, runs, {}
        self.steps = [int(run.snapshot or 0) for run in runs]

    def advance(self, until, halt):
        for run, step in until.items():
            self.steps[run] = step

    def score(self, run, panel):
        score = self.load(None, self.export(run)).score(panel)
        return Score(score.metrics | {"looked_at": len(self.seen(run))}, score.by_row)

    def export(self, run):
        guess = int(np.bincount(self.seen(run), minlength=1).argmax())
        return json.dumps([guess, self.training.vocabulary, self.runs[run].seed]).encode()

    def snapshot(self, run):
        return str(self.steps[run]).encode()

    def seen(self, run):
        """Each seed skips some rows, so that seeds differ."""
        positions = self.training.positions[: self.steps[run] * self.runs[run].config.stride]
        return self.training.tokens[positions[self.runs[run].seed % 100 :]]
