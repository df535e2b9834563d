"""A throwaway lab, start to finish."""

import contextlib
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from keepgate.cli import datasets, views
from keepgate.cli.base import INTERRUPTED, Command, answer, exit_on_signals, wants_json
from keepgate.cli.ledger import verify_file
from keepgate.cli.owner import refusal_to_type, show_for_release, type_release
from keepgate.cli.progress import progress
from keepgate.cli.runs import follow
from keepgate.cli.terminal import Json, aside, heading, note, say, to_copy
from keepgate.errors import KeepgateError

if TYPE_CHECKING:
    from keepgate.client import Client
    from keepgate.local import Child

SHEET = "demo.yaml"
CODE = "demo-code"
SHEET_TO_TRY = "k16.yaml"
DATASET = "text"
SOURCES = "*.py"
PASSPHRASE = "throwaway"
PROMPTS = ("def __repr__(", "if not isinstance(", "        raise", "# The")
REVIEW: dict[str, Any] = {
    "measures": "Next-token hits on held-out text, against a control.",
    "computable": "Yes: Keepgate works out every metric that the rules name.",
    "reachable": "Yes: the control is right on few rows, and an arm that is no better fails on the slice.",
    "timely": "Yes: it takes seconds, and nothing else waits.",
}


@dataclass(frozen=True)
class DemoLab:
    home: Path
    owner_key: str
    owner: "Client"
    lab: "Client"
    reviewer: "Client"
    worker: "Child"


@click.command(cls=Command, extra="service")
@click.option(
    "--device",
    type=click.Choice(["cuda", "host"]),
    help="Run a built-in trainer here.  [default: cuda if there is a GPU, else a small lab's own code]",
)
def demo(device: str | None) -> None:
    """Run a throwaway lab from dataset to verified verdict."""
    # The settings of a real lab must not reach this one: they could name its database.
    for variable in [name for name in os.environ if name.startswith("KEEPGATE_")]:
        del os.environ[variable]
    exit_on_signals(INTERRUPTED)
    with aside() if wants_json() else contextlib.nullcontext():
        asked, device = device, _usable_device(device)
        # A built-in trainer on the host only rehearses, so no KEEP of its could be confirmed.
        own_code = not asked and device == "host" and _has_sandbox()
        if device == "host" and not own_code:
            say("This is a rehearsal: the GPU's kernel source, built for the CPU, gives the same bits.")
        with _throwaway_lab(device, own_code) as lab:
            # A lab's code is given a document's tokens one at a time, so short ones are quicker.
            _add_dataset(lab, by="line" if own_code else "paragraph")
            name = _register(lab, device, own_code)
            _release(lab, name)
            result = _decide(lab, name, own_code) | {"verified": _verify(lab)}
            _offer_dashboard(lab, name, device)
    answer(result, lambda: say("The lab is deleted. `keepgate init` creates one of your own."))


def _usable_device(wanted: str | None) -> str:
    """Fail now, with the remedy, rather than leave a released sheet waiting for a worker."""
    from keepgate_kernels.device import DeviceError, has_gpu, open_device

    device = wanted or ("cuda" if has_gpu() else "host")
    try:
        open_device(device)
    except DeviceError as error:
        raise KeepgateError(str(error)) from None
    return device


def _has_sandbox() -> bool:
    from keepgate_workers.sandbox.choice import NoSandbox, find_sandbox

    with tempfile.TemporaryDirectory(prefix="keepgate-demo-") as home:
        try:
            find_sandbox(Path(home))
        except NoSandbox:
            return False
    return True


@contextlib.contextmanager
def _throwaway_lab(device: str, own_code: bool) -> Iterator[DemoLab]:
    from keepgate import local
    from keepgate.client import Client
    from keepgate_service import bootstrap
    from keepgate_service.settings import load_settings

    heading("1. A throwaway lab: a service, a broker and a worker")
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="keepgate-demo-")))
        with progress() as update:
            update("starting", 0, 0)
            created = bootstrap.init(load_settings(home=home), PASSPHRASE)
            port = local.free_port()
            stack.enter_context(local.start_service(home, port, log=home / "service.log"))
        url = f"http://127.0.0.1:{port}"
        owner = stack.enter_context(Client(url, created["token"]))
        pod = owner.add_member("pod-1", "worker", PASSPHRASE)
        settings = {
            "KEEPGATE_DEVICES": device,
            "KEEPGATE_POD_NAME": "pod-1",
            "KEEPGATE_RUN_LAB_CODE": str(own_code),
        }
        worker = stack.enter_context(
            local.start_worker(home, url, pod["token"], created["owner_key"], settings, home / "worker.log")
        )
        lab, reviewer = (
            stack.enter_context(Client(url, owner.add_member(name, "lab")["token"]))
            for name in ("lab-a", "reviewer")
        )
        say(f"Serving on {url}, with the members owner, lab-a, reviewer and pod-1.")
        yield DemoLab(home, created["owner_key"], owner, lab, reviewer, worker)


def _add_dataset(lab: DemoLab, by: Literal["line", "paragraph"]) -> None:
    heading(f"2. lab-a adds a dataset: the sources of Python's standard library, by {by}")
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob(SOURCES))
    with progress() as update:
        added = lab.lab.add_dataset(DATASET, *sources, by=by, progress=update)
    datasets.describe(added)


def _stage(lab: DemoLab, example: str, device: str) -> Json:
    text = (resources.files("keepgate_sheets") / example).read_text(encoding="utf-8")
    return lab.lab.stage(re.sub(r"(?m)^device:.*$", "", text) + f"\ndevice: {device}\n")


def _stage_code(lab: DemoLab) -> Json:
    from keepgate.client import route

    say("One arm of its code learns from the training split, and one from the panel, which labs can read.")
    folder, panel = lab.home / CODE, lab.lab.dataset(DATASET)["manifest"]["panel"]["file"]
    with resources.as_file(resources.files("keepgate_sheets") / CODE) as shipped:
        shutil.copytree(shipped, folder)
    lab.lab.save(route("datasets", DATASET, "files", panel), folder / "panel.safetensors")
    return lab.lab.stage(folder / "sheet.yaml")


def _register(lab: DemoLab, device: str, own_code: bool) -> str:
    from keepgate.client import ServiceError

    heading("3. lab-a stages a sheet, and a scripted reviewer finds it FIT")
    staged = _stage_code(lab) if own_code else _stage(lab, SHEET, device)
    name: str = staged["name"]
    views.state(staged)
    views.state(lab.reviewer.review(name, "FIT", **REVIEW))

    heading("4. Nothing runs on a FIT alone")
    with progress() as update:
        update("waiting for the worker to join", 0, 0)
        while not lab.owner.pods()["items"]:
            lab.worker.check_alive()
            time.sleep(0.1)
    try:
        lab.lab.release(name, staged["phrase"], PASSPHRASE)
    except ServiceError as refusal:
        say(f"lab-a tries to release its own sheet, and is refused: {refusal}")
    time.sleep(1)
    runs = list(lab.owner.runs(name))
    say(f"The worker is up and the sheet is {lab.owner.sheet(name)['state']}. Runs started: {len(runs)}.")
    return name


def _release(lab: DemoLab, name: str) -> None:
    heading("5. The owner reads the sheet and types the release")
    sheet = lab.owner.sheet(name)
    if refusal := refusal_to_type():
        views.registration(sheet)
        say()
        say(f"This throwaway lab's owner is scripted, since {refusal}. It types: {sheet['phrase']}")
        views.state(lab.owner.release(name, sheet["phrase"], PASSPHRASE))
        return
    show_for_release(sheet)
    note(f"This throwaway lab's passphrase is: {PASSPHRASE}")
    while True:
        try:
            views.state(lab.owner.release(name, *type_release(sheet)))
            return
        except KeepgateError as error:
            note(f"Refused: {error}")


def _decide(lab: DemoLab, name: str, own_code: bool) -> Json:
    heading("6. The worker checks the signature and trains; the service gives the verdict")
    judgement = follow(lab.owner, name, check=lab.worker.check_alive)["judgement"]
    views.judgement(judgement)
    if not own_code:
        _generate(lab, name)
    return {
        "verdict": judgement["verdict"],
        "standing": judgement["standing"],
        "arms": judgement["arms"],
        "rehearsal": judgement["rehearsal"],
        "records": sum(1 for _ in lab.owner.ledger(sheet=name, kind="record")),
    }


def _generate(lab: DemoLab, name: str) -> None:
    """Only a model that earned a KEEP has anything to say."""
    from keepgate_workers.replay import generate

    if run := next((run for run in lab.owner.runs(name) if run["verdict"] == "KEEP"), None):
        heading(f"Arm {run['arm']}, from its exported file, continues:")
        for prompt in PROMPTS:
            line = generate(lab.owner, run["id"], prompt, 24)["text"].partition("\n")[0]
            say(f"  {prompt}{line}")


def _verify(lab: DemoLab) -> bool:
    heading("7. The ledger is exported and verified without the service")
    export = lab.home / "ledger.jsonl"
    lab.owner.export_ledger(export)
    result = verify_file(export, lab.owner_key)
    say(f"{result['entries']} entries: the chain is whole, the release is signed and the verdict recomputes.")
    return bool(result["verified"])


def _offer_dashboard(lab: DemoLab, name: str, device: str) -> None:
    heading("8. The dashboard")
    if wants_json() or refusal_to_type():
        say("On a terminal, and without --json, the demo ends here with a link that opens it signed in.")
        return
    waiting = lab.reviewer.review(_stage(lab, SHEET_TO_TRY, device)["name"], "FIT", **REVIEW)
    say("This link opens the result, signed in as the owner:")
    to_copy(lab.owner.sign_in_link(f"/sheets/{name}/result")["url"])
    say(f"The sheet {waiting['name']} waits in the inbox; release it there with the passphrase {PASSPHRASE}.")
    click.echo("Press Enter to delete the lab.", nl=False)
    sys.stdin.readline()
