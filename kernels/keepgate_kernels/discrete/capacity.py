"""The capacity test: what a table from each query to its commonest target would score.

It shows how much the read tells apart, whatever the writer makes of it.
"""

import numpy as np

from keepgate_kernels.device import Device
from keepgate_kernels.evaluation import launch_on_rows
from keepgate_kernels.job import Score
from keepgate_kernels.model import Model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import PACKAGE, Array, Source

QUERY = Source(PACKAGE / "discrete" / "query.cu")
CODES = 2**16


def capacity(device: Device, model: Model, training: Corpus, panel: Corpus) -> Score:
    trained, asked = (_queries(device, model, corpus) for corpus in (training, panel))
    targets = training.tokens[training.positions]
    pairs, counts = np.unique(trained.astype(np.uint32) * CODES + targets, return_counts=True)
    queries, followers = np.divmod(pairs, CODES)
    # The greatest key has the highest count, and then the lowest id.
    keys = np.zeros(CODES, np.int64)
    np.maximum.at(keys, queries, counts * CODES + (CODES - 1 - followers))
    seen = np.bincount(trained, minlength=CODES)
    guesses = np.where(seen, CODES - 1 - keys % CODES, np.bincount(targets).argmax())
    hits = guesses[asked] == panel.tokens[panel.positions]
    flags = {"code_top1": hits, "code_covered": seen[asked], "codes_seen": seen, "codes_repeated": seen > 1}
    return Score({name: int(np.count_nonzero(flag)) for name, flag in flags.items()}, {"code_top1": hits})


def _queries(device: Device, model: Model, corpus: Corpus) -> Array:
    queries = device.empty(2 * len(corpus))
    launch_on_rows(device, QUERY, model, model.pack(), corpus, queries=queries)
    return device.download(queries, np.uint16)
