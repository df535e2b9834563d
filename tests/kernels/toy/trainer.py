"""`trainer: toy`."""

from keepgate_kernels.declaration import COST, COUNTER, HITS, Trainer
from keepgate_kernels.settings import TrainerConfig


class ToyConfig(TrainerConfig):
    stride: int = 100

    def resolve(self, vocabulary, training_rows):
        return self.filled(batches=training_rows // self.stride)


TRAINER = Trainer(
    ToyConfig,
    "keepgate_kernels.toy.job:ToyJob",
    {
        "main": "lucky",
        "metrics": {"lucky": HITS | {"by_row": True}, "unlucky": COST, "looked_at": COUNTER},
        "required_bars": {"has_looked": "looked_at > 0"},
    },
)
