"""Two seeds' models are the same if their weights are, however they were wrapped."""

import gzip
import io
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from keepgate_workers.log import Log
from keepgate_workers.programs.outputs import collect
from keepgate_workers.programs.weights import likeliest_weights


def zipped(seed, members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name, (2000 + seed, 1, 1, 0, 0, 0)), data)
    return content.getvalue()


def tarred(seed, members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), seed
            archive.addfile(member, io.BytesIO(data))
    return gzip.compress(content.getvalue(), mtime=seed)


def tensors(seed, weights):
    return safetensors.numpy.save({"w": np.frombuffer(weights, np.uint8)}, {"seed": str(seed)})


FORMS = {
    "zip": lambda seed, w: {"model.zip": zipped(seed, {"w.npy": w, "train.log": b"%d" % seed})},
    "torch": lambda seed, w: {
        "model.pt": zipped(seed, {f"{seed}/data.pkl": b"%d" % seed, f"{seed}/data/0": w, f"{seed}/id": b"x"})
    },
    "tar": lambda seed, w: {"model.tar.gz": tarred(seed, {"w": w, "args.json": b"%d" % seed})},
    "gzip": lambda seed, w: {"model.pkl.gz": gzip.compress(w, mtime=seed)},
    "notes": lambda seed, w: {"model.safetensors": tensors(seed, w)},
    "side files": lambda seed, w: {"model.bin": w, "model.json": b"%d" % seed, "model.log": b"%d" % seed},
    "no extension": lambda seed, w: {"model": w, "model.json": b"%d" % seed},
    "json": lambda seed, w: {"model.json": w, "metrics.json": b"%d" % seed},
    "json and encoder": lambda seed, w: {"model.json": w, "encoder.pkl": b"%d" % seed},
    "json of settings": lambda seed, w: {"model.json": b"%d" % seed, "net.pkl": w, "vocab.pkl": b"words"},
    "optimized": lambda seed, w: {"optimized_model.onnx": w, "optimizer.pt": b"%d" % seed},
    "folder": lambda seed, w: {
        f"model/seed-{seed}/pytorch_model.bin": w,
        "model/training_args.bin": b"%d" % seed,
        "model/run_id": b"%d" % seed,
    },
    "damaged": lambda seed, w: {"model.zip": b"PK\x03\x04" + w},
}


@pytest.mark.parametrize("all_is_model", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_only_the_weights_count(tmp_path, form, all_is_model):
    def digest(seed, weights):
        folder = tmp_path / str(seed)
        for name, content in FORMS[form](seed, weights).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return collect(folder, tmp_path / f"{seed}.tar", Log(), all_is_model=all_is_model).weights

    assert digest(1, b"same") == digest(2, b"same") != digest(3, b"other")


@pytest.mark.parametrize(
    "names",
    [
        "model.json encoder.pkl config.json",
        "model.txt features.joblib",
        "model/model.json model/vocab.pkl model/config.json",
        "model classes.npy mean.npy",
        "optimized_model.onnx vocab.pkl optimizer.pt",
        "seed1_model.pt vocab.pkl seed.npy",
        "model.bin model",
        "forest.joblib model.json",
        "encoder.pt model.json",
        "encoder.pkl model.yaml",
        "encoder.pkl config.json run_id",
        "label_model.pkl model.json",
    ],
)
def test_the_first_of_these_files_is_taken_for_the_weights(names):
    first, *others = names.split()
    found = likeliest_weights([first, *others])
    assert first in found and set(found) <= {first, "vocab.pkl"}
