"""`trainer: ngram`."""

from keepgate_kernels.declaration import COST, HITS, ROWS, SIZE, Trainer
from keepgate_kernels.ngram.config import NgramConfig

TRAINER = Trainer(
    NgramConfig,
    "keepgate_kernels.ngram.job:NgramJob",
    {
        "main": "bits",
        "metrics": {
            "bits": COST | {"by_row": True},
            "bpb": {"min": 0, "better": "lower"},
            "top1": HITS | {"by_row": True},
            "top8": HITS | {"by_row": True},
            "rows": ROWS,
            "bytes": SIZE,
            "model_bytes": SIZE | {"better": "lower"},
        },
        "orderings": [["top1", "top8"]],
    },
    text_metrics=("bytes", "bpb"),
)
