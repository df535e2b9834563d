"""Compiles a kernel's source: by NVRTC to PTX, which needs no GPU or driver, or by C++ for the host."""

import fcntl
import hashlib
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from keepgate_kernels.errors import DeviceError
from keepgate_kernels.source import Source

# Neither compiler may fuse a multiply and an add: the float trainer's results would depend on it.
NVRTC_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "--fmad=false")
HOST_OPTIONS = ("-std=c++17", "-O2", "-shared", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off") + (
    ("-mpopcnt",) if platform.machine() == "x86_64" else ()
)


def ptx(source: Source, capability: int) -> str:
    """Audited PTX for cards of this compute capability (90 for an H100). A cached build is audited too."""
    options = (*NVRTC_OPTIONS, f"--gpu-architecture=compute_{architecture_for(capability)}")
    built = _cached(source, ".ptx", (nvrtc_version(), *options), lambda path: _nvrtc(source, options, path))
    text = built.read_text(encoding="ascii")
    source.audit(text, source.entry)
    return text


def architecture_for(capability: int) -> int:
    """The newest that this NVRTC knows and the card can run: a driver builds older PTX for a newer card."""
    known = nvrtc_architectures()
    if capability < min(known):
        raise DeviceError(
            f"NVRTC {nvrtc_version()} builds for compute capability {min(known) / 10} and later, and this "
            f"card has {capability / 10}: install keepgate's cuda12 extra, or use a newer card"
        )
    return max(each for each in known if each <= capability)


def nvrtc_architectures() -> list[int]:
    nvrtc_version()
    from cuda.bindings import nvrtc

    return list(_checked(nvrtc.nvrtcGetSupportedArchs())[0])


def shared_bytes(ptx: str) -> int:
    """How much shared memory a block of this kernel needs."""
    return int(re.findall(r"shared_bytes = (\d+)", ptx)[0])


def host_library(source: Source) -> Path:
    def compile_to(path: Path) -> None:
        command = [_compiler(), "-x", "c++", *HOST_OPTIONS, "-", "-o", str(path)]
        result = subprocess.run(command, input=source.text, encoding="utf-8", capture_output=True)
        if result.returncode:
            raise DeviceError(f"{_compiler()} could not build {source.path.name}:\n{result.stderr}")

    return _cached(source, ".so", (compiler_version(), platform.machine(), *HOST_OPTIONS), compile_to)


@cache
def compiler_version() -> str:
    try:
        return subprocess.check_output([_compiler(), "--version"], text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        raise DeviceError("the host device needs a C++ compiler: install g++ or clang, or set CXX") from error


@cache
def nvrtc_version() -> str:
    try:
        from cuda.bindings import nvrtc

        return "{}.{}".format(*_checked(nvrtc.nvrtcVersion()))
    except (ImportError, RuntimeError) as error:
        raise DeviceError("NVRTC is not installed: install keepgate's cuda12 or cuda13 extra") from error


def _compiler() -> str:
    return os.environ.get("CXX", "c++")


def _nvrtc(source: Source, options: tuple[str, ...], path: Path) -> None:
    from cuda.bindings import nvrtc

    (program,) = _checked(
        nvrtc.nvrtcCreateProgram(source.text.encode(), source.path.name.encode(), 0, [], [])
    )

    def fetch(size_of: Callable[..., Any], fill: Callable[..., Any]) -> bytes:
        buffer = bytes(_checked(size_of(program))[0])
        _checked(fill(program, buffer))
        return buffer.rstrip(b"\0")

    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if failed:
            log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode()
            raise DeviceError(f"NVRTC could not build {source.path.name}:\n{log}")
        path.write_bytes(fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    if answer[0]:
        raise DeviceError(f"NVRTC failed: {answer[0].name}")
    return answer[1:]


def _cached(source: Source, suffix: str, recipe: tuple[str, ...], compile_to: Callable[[Path], None]) -> Path:
    key = hashlib.sha256("\0".join((source.text, *recipe)).encode()).hexdigest()[:32]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keepgate"
    path = folder / f"{source.entry}-{key}{suffix}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (folder / f"{source.entry}{suffix}.lock").open("w") as lock:
            # Workers that start together all want the same kernel: one builds it, and the rest wait.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    compile_to(Path(scratch, path.name))
                    Path(scratch, path.name).replace(path)
    return path
