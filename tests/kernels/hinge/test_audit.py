"""The float trainer's audit, with no GPU, and its distance from the integer code."""

from dataclasses import replace
from itertools import product

import pytest

from keepgate_kernels import build
from keepgate_kernels.audit import AuditError, audit_integer
from keepgate_kernels.hinge.audit import audit_float
from keepgate_kernels.hinge.kernels import DESCEND, PREDICT
from keepgate_kernels.source import PACKAGE, Source
from tests.kernels.imports import loaded_by
from tests.kernels.test_audit import CARDS, INTEGER_SOURCES, OLDEST_AND_NEWEST, audited, nvrtc, planted  # noqa: F401

FLOATS = "float* f = reinterpret_cast<float*>(x);"
FAULTS = {
    "exponential": ("f[0] = expf(f[1]);", "ex2"),
    "fast exponential": ("f[0] = __expf(f[1]);", "ex2"),
    "logarithm": ("f[0] = logf(f[1]);", "fma"),
    "fast logarithm": ("f[0] = __log2f(f[1]);", "lg2"),
    "tanh": ("f[0] = tanhf(f[1]);", "ex2"),
    "tanh instruction": ('asm("tanh.approx.f32 %0, %1;" : "=f"(f[0]) : "f"(f[1]));', "tanh"),
    "approximate division": ("f[0] = __fdividef(f[1], f[2]);", "approx"),
    "fusable product": ('asm("mul.f32 %0, %1, %1;" : "=f"(f[0]) : "f"(f[1]));', "mul.f32"),
    "float atomic": ("atomicAdd(f, f[1]);", r"add\.f32"),
    "double": ("f[0] = f[1] * 0.3;", "f64"),
    "integer division": ("x[0] = x[1] / x[2];", "div.s32"),
    "float tensor core": (
        'asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32"'
        '" {%0,%1,%2,%3}, {%4,%4}, {%4}, {%5,%5,%5,%5};"'
        ': "=f"(f[0]), "=f"(f[1]), "=f"(f[2]), "=f"(f[3]) : "r"(x[4]), "f"(f[5]));',
        "mma",
    ),
    "integer tensor core": (
        'asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%2}, {%2,%2};"'
        ': "=r"(x[0]), "=r"(x[1]) : "r"(x[2]));',
        "mma",
    ),
    "library": ("multiply_matrices(f);", "outside"),
}


def built(folder, body, capability):
    source = planted(folder, 'extern "C" __device__ void multiply_matrices(float*);', FLOATS + body)
    return build.ptx(replace(source, audit=audit_float), capability)


@pytest.mark.parametrize(
    ("source", "card"),
    [*product([DESCEND, PREDICT], OLDEST_AND_NEWEST), (DESCEND, "H100")],
    ids=lambda value: getattr(value, "entry", value),
)
def test_the_kernels_pass_their_own_audit_only_and_fit(source, card):
    capability, shared_limit = CARDS[card]
    ptx = audited(source, capability)
    assert source.audit is audit_float
    assert 0 < build.shared_bytes(ptx) <= shared_limit
    with pytest.raises(AuditError, match="floating-point"):
        audit_integer(ptx, source.entry)


# For 8.9, NVRTC writes the same instructions as for 9.0.
@pytest.mark.parametrize("capability", [90, 120])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_rejected(tmp_path, monkeypatch, fault, capability):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    body, reason = FAULTS[fault]
    with pytest.raises(AuditError, match=reason):
        built(tmp_path, body, capability)


def test_plain_float_arithmetic_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "sqrt.rn.f32" in built(tmp_path, "f[0] = sqrtf(fabsf(f[1] * f[2] + f[3])) / f[4];", 90)


def test_the_integer_code_takes_nothing_from_the_float_trainer():
    own = [path.read_text().splitlines()[0] for path in (PACKAGE / "hinge").glob("*.cuh")]
    assert all(line in DESCEND.text for line in own)
    texts = {path.name: Source(path).text for path in INTEGER_SOURCES}
    assert not [name for name, text in texts.items() for line in own if line in text]
    loaded = loaded_by("keepgate_kernels.discrete.job", "keepgate_kernels.generation")
    assert "generation.py" in loaded and not [name for name in loaded if name.startswith("hinge/")]
