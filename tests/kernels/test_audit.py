"""The PTX audit and the builds, with no GPU."""

import hashlib
from functools import cache
from itertools import product
from pathlib import Path

import pytest

from keepgate_kernels import build
from keepgate_kernels.audit import AuditError, audit_integer
from keepgate_kernels.device import DeviceError, has_gpu, open_device
from keepgate_kernels.hinge.kernels import DESCEND, PREDICT
from keepgate_kernels.source import PACKAGE, Source
from tests.support.servers import missing

INTEGER_SOURCES = [path for path in sorted(PACKAGE.rglob("*.cu")) if path.parent.name != "hinge"]
# Compute capability, and the shared memory that a block may have.
CARDS = {"RTX 4090": (89, 99 * 1024), "H100": (90, 227 * 1024), "RTX 5090": (120, 99 * 1024)}
# An H100's code is an RTX 4090's but for its fences, so each audit tries it on one kernel that has them.
OLDEST_AND_NEWEST = ("RTX 4090", "RTX 5090")
PLANTED = """
#include "portable.cuh"
struct Arguments {{
  i32* cells;
}};
{before}
INLINE void planted_block(const Arguments& arguments, Chunk&, int, int) {{
  i32* x = arguments.cells;
  {body}
}}
KERNEL(planted, Arguments, Chunk)
"""
FAULTS = {
    "float": ("", "x[0] = x[1] * 0.3f;", "floating-point"),
    "double": ("", "x[0] = x[1] * 0.3;", "floating-point"),
    "half": ("", 'asm("add.f16x2 %0, %1, %1;" : "=r"(x[0]) : "r"(x[1]));', "f16x2"),
    "approximate": ("", 'asm("ex2.approx.f16x2 %0, %1;" : "=r"(x[0]) : "r"(x[1]));', "f16x2"),
    "division": ("", "x[0] = x[1] / x[2];", "div"),
    "remainder": ("", "x[0] = x[1] % x[2];", "rem"),
    "dot product": ("", 'asm("dp4a.s32.s32 %0, %1, %1, %1;" : "=r"(x[0]) : "r"(x[1]));', "dp4a"),
    "behind a label": ("", 'asm("{ here: div.s32 %0, %1, 7; }" : "=r"(x[0]) : "r"(x[1]));', "div"),
    "tensor core": (
        "",
        'asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%2}, {%2,%2};"'
        ': "=r"(x[0]), "=r"(x[1]) : "r"(x[2]));',
        "mma",
    ),
    "second entry": ("__global__ void other() {}", "", "entry point"),
    "outside call": ("", 'printf("%d", x[0]);', "outside"),
}


@pytest.fixture(autouse=True, scope="module")
def nvrtc():
    try:
        build.nvrtc_version()
    except DeviceError:
        missing("NVRTC")


@cache
def audited(source, capability):
    return build.ptx(source, capability)


def planted(folder, before, body):
    path = folder / "planted.cu"
    path.write_text(PLANTED.format(before=before, body=body))
    return Source(path)


@pytest.mark.parametrize(
    ("path", "card"),
    [*product(INTEGER_SOURCES, OLDEST_AND_NEWEST), (PACKAGE / "jump" / "jump.cu", "H100")],
    ids=lambda value: getattr(value, "stem", value),
)
def test_every_kernel_passes_and_fits(path, card):
    capability, shared_limit = CARDS[card]
    assert 0 < build.shared_bytes(audited(Source(path), capability)) <= shared_limit


@pytest.mark.parametrize("capability", [90, 120])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_rejected(tmp_path, monkeypatch, fault, capability):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    before, body, reason = FAULTS[fault]
    with pytest.raises(AuditError, match=reason):
        build.ptx(planted(tmp_path, before, body), capability)


def test_the_manual_gives_the_most_shared_memory_that_a_kernel_needs():
    sources = [*map(Source, INTEGER_SOURCES), DESCEND, PREDICT]
    most = max(build.shared_bytes(audited(source, 89)) for source in sources)
    assert f"needs {-(-most // 1024)} KiB of shared memory" in Path("docs/model.md").read_text()


def test_every_barrier_says_what_it_protects():
    assert not [path.name for path in PACKAGE.rglob("*.cu*") if "sync_block();\n" in path.read_text()]


def test_no_two_kernels_share_the_name_under_which_a_record_lists_them():
    names = [path.stem for path in PACKAGE.rglob("*.cu")]
    assert len(names) == len(set(names))


def test_a_card_that_nvrtc_does_not_know_gets_the_newest_code_that_it_can_run(tmp_path):
    source, known = planted(tmp_path, "", "x[0] = 1;"), build.nvrtc_architectures()
    assert f".target sm_{max(known)}\n" in build.ptx(source, max(known) + 3)
    assert ".target sm_90\n" in build.ptx(source, 93)
    with pytest.raises(DeviceError, match="newer card"):
        build.ptx(source, min(known) - 1)


def test_a_cached_build_is_audited_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = planted(tmp_path, "", "x[0] = x[1] * x[2];")
    clean = build.ptx(source, 90)
    (cached,) = tmp_path.glob("keepgate/*.ptx")
    cached.write_text(clean.replace("mul.lo.s32", "div.s32"))
    with pytest.raises(AuditError, match="div"):
        build.ptx(source, 90)
    with pytest.raises(AuditError, match="entry point"):
        audit_integer(clean, "train")


def test_what_is_loaded_is_what_was_audited(cuda):
    source = Source(PACKAGE / "evaluate.cu")
    cuda.parallel_blocks(source)
    ptx = build.ptx(source, int(cuda.describe()["capability"].replace(".", "")))
    assert cuda.audited["evaluate"] == hashlib.sha256(ptx.encode()).hexdigest()


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_cuda_never_falls_back_to_the_host():
    with pytest.raises(DeviceError, match=r"extra|driver"):
        open_device("cuda")
