"""A digest of a model's weights alone, by which two seeds' models count as one or as two.

It looks inside archives, and passes over file names, timestamps, logs and settings. Where it cannot tell,
it leaves more out, which can only make two models count as one.
"""

import bz2
import gzip
import hashlib
import lzma
import re
import tarfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Any

from keepgate.canonical import sha256_hex

WEIGHTS = re.compile(
    r"\.(safetensors|pt|pth|bin|ckpt|npz|npy|pkl|pickle|joblib|skops|onnx|h5|hdf5|keras|gguf|msgpack|tflite"
    r"|ubj|cbm|distcp|data-\d+-of-\d+)(\.(gz|bz2|xz))?$"
)
ARCHIVES = re.compile(r"\.(zip|tar|tgz|gz|bz2|xz)$")
SIDE_FILES = re.compile(r"\.(jsonl?|ya?ml|toml|ini|cfg|txt|md|[ct]sv|html|png|jpe?g|svg|pdf)$|^mlmodel$")
TRAINING_STATE = re.compile(
    r"^(optim(?!i[sz]ed|al)|seed(?!.*(model|weights))|scheduler|scaler|rng|random_state|training_args"
    r"|trainer_state)"
)
# These prepare a model's data, and are saved in the forms that weights are. An `encoder.pt` is a network.
PREPROCESSING = re.compile(
    r"(encoder|vocab|feature|column|classes|label|tokeni[sz]er|vectori[sz]er|tfidf|scaler|imputer|preprocess)"
    r"[^/]*\.(pkl|pickle|joblib|skops|np[yz])(\.(gz|bz2|xz))?$",
    re.IGNORECASE,
)
LOGS = re.compile(r"\.(log|err)$|(?<!model)(?<!weights)\.out$|^logs?(\.|$)|tfevents|^\.")
MODEL_NAME = re.compile(r"(^|/)(model|weights)[./]|(^|/)model$")
MODEL_FILE = re.compile(
    r"(model|weights)(\.(?!ya?ml|toml|ini|cfg|md|html|png|jpe?g|svg|pdf)\w+)?$", re.IGNORECASE
)
TORCH_TENSOR = re.compile(r"[^/]+/data/\d+")
DECOMPRESSORS: Mapping[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
TAR_MARK = slice(257, 262)
DEEPEST_ARCHIVE = 4
# An archive that unpacks to more than this many times its size, and the bytes below, is taken as it is.
MOST_GROWTH, SPARE_BYTES = 64, 2**28


def looks_like_weights(name: str) -> bool:
    file = PurePosixPath(name.lower()).name
    return bool(WEIGHTS.search(file)) and not TRAINING_STATE.match(file)


def is_side_file(name: str) -> bool:
    file = PurePosixPath(name.lower()).name
    return bool(SIDE_FILES.search(file) or TRAINING_STATE.match(file) or LOGS.search(file))


def likeliest_weights(names: Iterable[str]) -> list[str]:
    """Those of these paths that are most likely to hold weights."""
    kept = [name for name in names if not LOGS.search(PurePosixPath(name).name.lower())]
    best = _best_ranked(kept)
    if not all(map(_only_prepares_data, best)):
        return best
    # With no likelier weights beside it, a `model.json` is the model and not its settings.
    others = _best_ranked(name for name in kept if not _only_prepares_data(name))
    return list(filter(MODEL_FILE.search, others)) or best


def _only_prepares_data(name: str) -> bool:
    return bool(PREPROCESSING.search(name)) and not re.search("(model|weights)[^/]*$", name.lower())


def _best_ranked(names: Iterable[str]) -> list[str]:
    ranks = {name: _rank(name.lower()) for name in names}
    best = min(ranks.values(), default=None)
    return [name for name, rank in ranks.items() if rank == best]


def _rank(name: str) -> tuple[bool, ...]:
    has_usual_extension = WEIGHTS.search(name) or ARCHIVES.search(name)
    has_usual_name = has_usual_extension or PurePosixPath(name).name == "model"
    return is_side_file(name), not has_usual_name, not MODEL_NAME.search(name), not has_usual_extension


def weights_digest(files: Mapping[str, Path]) -> str | None:
    """`files` are by their paths in the model. None if they are only logs, or empty."""
    parts: set[str] = set()
    for name in likeliest_weights(name for name, path in files.items() if path.stat().st_size):
        with files[name].open("rb") as file:
            try:
                parts |= _Reader(MOST_GROWTH * files[name].stat().st_size + SPARE_BYTES).parts(file, name, 0)
            except Exception:
                # The standard library has no one error for a damaged archive.
                file.seek(0)
                parts.add(hashlib.file_digest(file, "sha256").hexdigest())
    return sha256_hex(" ".join(sorted(parts)).encode()) if parts else None


class _Reader:
    def __init__(self, allowance: int) -> None:
        self._allowance = allowance

    def parts(self, file: IO[bytes], name: str, depth: int) -> set[str]:
        """The digest of each piece of weights in the file."""
        head = file.read(TAR_MARK.stop)
        file.seek(0)
        found: set[str] = set()
        if depth > DEEPEST_ARCHIVE:
            raise ValueError("the archives are nested too deep")
        if head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(file) as archive:
                names = [member.filename for member in archive.infolist() if member.file_size]
                # Beside its tensors, torch.save writes a pickle of whatever else it was given, and an id.
                for member in list(filter(TORCH_TENSOR.fullmatch, names)) or likeliest_weights(names):
                    with archive.open(member) as inner:
                        found |= self.parts(inner, member, depth + 1)
            return found
        if head[TAR_MARK] == b"ustar":
            with tarfile.open(fileobj=file, mode="r:") as tar:
                members = {member.name: member for member in tar if member.isfile() and member.size}
                for member in likeliest_weights(members):
                    if packed := tar.extractfile(members[member]):
                        found |= self.parts(packed, member, depth + 1)
            return found
        for mark, decompress in DECOMPRESSORS.items():
            if head.startswith(mark):
                with decompress(file) as plain:
                    return self.parts(plain, name.rpartition(".")[0], depth + 1)
        if head[4:10] == b'\0\0\0\0{"':
            # A safetensors header may carry notes, such as the seed.
            file.seek(8 + int.from_bytes(head[:8], "little"))
        return {self._digest(file)}

    def _digest(self, file: IO[bytes]) -> str:
        digest = hashlib.sha256()
        while block := file.read(2**20):
            digest.update(block)
            self._allowance -= len(block)
            if self._allowance < 0:
                raise ValueError("the archive unpacks to too much")
        return digest.hexdigest()
