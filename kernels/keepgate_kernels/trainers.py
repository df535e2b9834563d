"""The built-in trainers. Each declares itself in its folder's `trainer.py`, without NumPy or CuPy."""

from importlib import import_module

from keepgate_kernels.declaration import Trainer


def declared_in(folder: str) -> Trainer:
    trainer: Trainer = import_module(f"keepgate_kernels.{folder}.trainer").TRAINER
    return trainer


TRAINERS = {
    "discrete": declared_in("discrete"),
    "float_hinge": declared_in("hinge"),
    "ngram": declared_in("ngram"),
}
