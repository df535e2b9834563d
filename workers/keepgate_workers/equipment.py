"""What a worker has to offer: its devices, opened once, and its trainers."""

import dataclasses
import logging
from dataclasses import dataclass

from keepgate import protocol
from keepgate.errors import KeepgateError
from keepgate.sheet.arms import LAB_CODE
from keepgate.sheet.model import Sheet
from keepgate_kernels.device import Device, DeviceError, has_gpu, open_device
from keepgate_kernels.trainers import TRAINERS
from keepgate_workers.adapters.adapter import Adapter
from keepgate_workers.adapters.builtin import warm
from keepgate_workers.adapters.builtin_adapter import BuiltInAdapter
from keepgate_workers.adapters.command import CommandAdapter
from keepgate_workers.programs.registry import Command, parse_command
from keepgate_workers.sandbox.choice import find_sandbox
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.settings import WorkerSettings

log = logging.getLogger(__name__)


class Upgraded(KeepgateError):
    """The runs go back to the queue, and this process must end."""


@dataclass(frozen=True)
class Equipment:
    kinds: list[protocol.Device]
    """The queues served. A command brings its own GPU code, so it needs no entry in `devices`."""
    devices: dict[protocol.Device, Device]
    commands: dict[str, Command]
    card: str
    settings: WorkerSettings
    lab_code: Adapter | None
    """Only if the operator asked for it."""

    def offers(self) -> list[protocol.TrainerOffer]:
        """A command's digest is that of its files now, so a rebuilt one is offered with no restart."""
        offers = [
            protocol.TrainerOffer(
                name=name, code_digest=trainer.code_digest, most_runs=protocol.MAX_RUNS_IN_CLAIM
            )
            for name, trainer in TRAINERS.items()
            if self.devices
        ]
        for name, command in self.commands.items():
            offers.append(protocol.TrainerOffer(name=name, code_digest=command.digest(), most_runs=1))
        if self.lab_code:
            offers.append(protocol.TrainerOffer(name=LAB_CODE, code_digest=None, most_runs=1))
        return offers

    def adapter(self, sheet: Sheet, trainer: str) -> Adapter:
        if sheet.kind == "lab_code" and self.lab_code:
            return self.lab_code
        if sheet.kind == "command":
            return CommandAdapter(self.commands[trainer], self.settings.pass_env)
        if was_upgraded(trainer):
            raise Upgraded("Keepgate was upgraded under this worker; start the worker again")
        return BuiltInAdapter(self.devices[sheet.device], self.settings.snapshot_seconds)

    def check_devices(self) -> None:
        """Some CUDA errors last as long as the process, and would fail every later claim."""
        for kind, device in self.devices.items():
            try:
                device.download(device.zeros(1), "uint8")
            except Exception as error:
                raise KeepgateError(
                    f"the {kind} device has failed ({error}); start the worker again"
                ) from error


def was_upgraded(trainer: str) -> bool:
    """Kernels are built from disk on first use, so after an upgrade this process would mix two versions."""
    loaded = TRAINERS[trainer]
    return dataclasses.replace(loaded).code_digest != loaded.code_digest


def _lab_code(settings: WorkerSettings) -> Adapter:
    # PyArrow is slow to load, and no other worker needs it.
    from keepgate_workers.adapters.lab_code import LabCodeAdapter

    sandbox = find_sandbox(settings.home, settings.sandbox)
    log.info("labs' code runs in the sandbox: %s", sandbox.name)
    limits = Limits(settings.time_limit, settings.memory_limit, settings.output_limit)
    return LabCodeAdapter(sandbox, limits, settings.pass_env, settings.sandbox_paths)


def _open_devices(
    kinds: list[protocol.Device], *, build_kernels: bool
) -> tuple[dict[protocol.Device, Device], dict[protocol.Device, Exception]]:
    """Those on which the built-in trainers can run, and what is wrong with the others."""
    devices: dict[protocol.Device, Device] = {}
    failures: dict[protocol.Device, Exception] = {}
    for kind in kinds:
        try:
            device = open_device(kind)
            if build_kernels:
                warm(device)
            devices[kind] = device
        except (DeviceError, OSError) as error:
            failures[kind] = error
    return devices, failures


def equip(settings: WorkerSettings) -> Equipment:
    commands: dict[str, Command] = {}
    for command in map(parse_command, settings.commands):
        if commands.setdefault(command.name, command) != command:
            raise KeepgateError(f"two commands are registered as {command.name}; rename one")
    lab_code = _lab_code(settings) if settings.run_lab_code else None
    has_own_trainers = bool(commands or lab_code)
    kinds: list[protocol.Device] = sorted(set(settings.devices)) or (
        ["cuda", "host"] if has_gpu() else ["host"]
    )
    # A worker that has trainers of its own builds a kernel only when a sheet needs one.
    devices, failures = _open_devices(kinds, build_kernels=not has_own_trainers)
    if failures and not has_own_trainers and (settings.devices or not devices):
        raise KeepgateError("; ".join(map(str, failures.values())))
    for kind, error in failures.items():
        log.warning("the built-in trainers cannot run on %s: %s", kind, error)
    # A pod offers each of its trainers on each of its devices, so a failure must shorten one of the lists.
    if not has_own_trainers:
        kinds = list(devices)
    elif failures:
        devices = {}
    card = settings.card or (devices[kinds[0]].describe()["name"] if devices else kinds[0])
    return Equipment(kinds, devices, commands, card, settings, lab_code)
