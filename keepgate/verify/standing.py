"""What the ledger shows of a sheet's background. A verdict may own up to more than this, but never to less.

The service also knows of panels that only overlap, by documents that the ledger does not list.
"""

from keepgate.rules.arm_verdict import panel_steps
from keepgate.rules.results import Results
from keepgate.rules.standing import Background, Tries, failed_before
from keepgate.rules.trial import Trial
from keepgate.rules.verdict import Decision, own_tries
from keepgate.sheet.parts import Draw
from keepgate.verify.state import History, PanelUse, Replay, require


def _panel(state: Replay, history: History) -> str:
    return state.dataset(history.sheet).manifest.panel.file


def _use_of(state: Replay, history: History) -> PanelUse:
    panel = _panel(state, history)
    if (use := state.panel_uses.get(panel)) is None:
        state.panel_uses.put(panel, use := PanelUse())
    return use


def note_claim(state: Replay, history: History, runs: list[tuple[str, int]]) -> None:
    """Before the claim's sheet is marked as started."""
    sheet, panel = history.sheet, _panel(state, history)
    if not history.started and not isinstance(sheet.seeds, Draw):
        seen = (
            state.seeds_run.get(f"{panel} {trainer} {seed}")
            for trainer in sheet.code
            for seed in history.seeds
        )
        history.seeds_seen = next(filter(None, seen), None)
    for key in {f"{panel} {sheet.arm(arm).trainer} {seed}" for arm, seed in runs}:
        state.seeds_run.put(key, sheet.name)


def background_of(state: Replay, history: History, said: Decision) -> Background:
    use, sheet = _use_of(state, history), history.sheet
    earlier = ((state.histories.get(name), arms) for name, arms in use.failures.items())
    failed = failed_before(sheet, [(other.sheet, arms) for other, arms in earlier if other])
    seeds_seen = history.seeds_seen
    for name, arm in said.arms.items():
        for caveat in filter(lambda caveat: caveat.sheets, arm.caveats):
            if caveat.code == "repeated":
                failed[name] = caveat.sheets[0]
            else:
                seeds_seen = caveat.sheets[0]
    tries = said.tries.plus(own_tries(said), -1) if said.tries else use.tries
    unseen = tries.plus(use.tries, -1)
    require(min(unseen.sheets, unseen.arms, unseen.slices) >= 0, "it owns up to too few tries")
    supplier = state.dataset(sheet).added_by
    require(
        supplier in (said.data_supplied_by or [supplier]), f"it leaves out that {supplier} supplied the data"
    )
    return Background(tries, seeds_seen, failed, tuple(said.data_supplied_by))


def note_verdict(state: Replay, history: History, results: Results, decision: Decision) -> None:
    use, is_opened = _use_of(state, history), history.slice_baselines is not None
    history.tries = Tries(sheets=1, arms=decision.arms_judged, slices=int(is_opened))
    use.tries = use.tries.plus(history.tries)
    if is_opened:
        passed = (arm for arm, step in panel_steps(Trial(history.sheet, results)).items() if step is None)
        use.failures[history.sheet.name] = [arm for arm in passed if decision.arms[arm].verdict != "KEEP"]


def note_retry(state: Replay, history: History) -> None:
    """The sheet's verdict, if it had one, no longer stands."""
    use = _use_of(state, history)
    use.tries, history.tries = use.tries.plus(history.tries, -1), Tries()
    use.failures.pop(history.sheet.name, None)
