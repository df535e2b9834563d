"""Six experiments of the UOR-R4 project, each written whole and judged on the figures that it published.

Figures that it did not publish, such as results by row, are made up to agree with those that it did.
"""

import json

import pytest

from keepgate.fitness.report import check_sheet
from tests.cli.shell import Shell

ROWS = 14_287
HEAD = """\
format: 1
name: {name}
question: What did the project find?
dataset: dialogues
cost: {{gpu_minutes: 1, usd: 0.05}}
"""
DECIDES = "decides: {keep: Close the milestone., negative: Close this configuration.}\n"


def command(*metrics):
    return f"trainer: {json.dumps({'command': 'uor', 'digest': 'ab' * 32, 'metrics': metrics})}\n"


def band(sides, least=24, subset=""):
    return f"max({least}, ceil_sqrt(4 * (wins({sides}){subset} + losses({sides}){subset})))"


def marks(*spans, rows=ROWS):
    right = {row for span in spans for row in range(*span)}
    return "".join("01"[row in right] for row in range(rows))


def scored(hits, **metrics):
    return {"top1": hits.count("1"), "hits": hits, **metrics}


def run(arm, seed, checkpoints, **more):
    return {"arm": arm, "seed": seed, "model": f"{arm}-{seed}", "checkpoints": checkpoints, **more}


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def judged(name, sheet, **results):
        (tmp_path / "sheet.yaml").write_text(text := HEAD.format(name=name) + sheet)
        (tmp_path / "results.json").write_text(json.dumps(results))
        assert not [found for found in check_sheet(text)[1].findings if found.kind == "cannot_be_missed"]
        return Shell({}).json("sheet judge sheet.yaml results.json")

    return judged


SWEEP = """\
trainer: discrete
config: {batches: 0}
arms:
  first: {start: {sheet: k8, arm: A, step: 4101}}
  second: {start: {sheet: k8, arm: A, step: 8202}}
  third: {start: {sheet: k8, arm: A, step: 12303}}
  last: {start: {sheet: k8, arm: A, step: 16404}}
grid: {kept_cells: [8, 9, 10, 11, 12, 13, 14, 15, 16]}
controls: [first, second, third, last_kept_cells_8, {sheet: k8, arm: A, as: before}]
checks:
  first: first_kept_cells_8.admitted == before.admitted@4101
  second: second_kept_cells_8.admitted == before.admitted@8202
  third: third_kept_cells_8.admitted == before.admitted@12303
  last: last_kept_cells_8.top1 == 149 and last_kept_cells_8.top8 == 747 and last_kept_cells_8.admitted == 1920
outcomes:
  - {label: passes, when: admitted >= 4894}
  - {label: capped, verdict: negative}
"""


@pytest.mark.parametrize(
    ("at_8", "at_16", "verdict", "label"),
    [(1920, 2400, "negative", "capped"), (1920, 4894, "measured", "passes"), (1921, 4894, "blocked", None)],
)
def test_a_sweep_with_no_training_is_negative(judge, at_8, at_16, verdict, label):
    admitted = dict(enumerate((at_8, 2069, 2099, 2148, 2204, 2240, 2260, 2307, at_16), 8))
    steps = {"first": 4101, "second": 8202, "third": 12303, "last": 16404}
    runs = [
        run(f"{arm}_kept_cells_{k}", 1, {0: {"top1": 149, "top8": 747, "admitted": admitted[k] - lower}})
        for lower, arm in zip((300, 200, 100, 0), steps, strict=True)
        for k in admitted
    ]
    before = {step: {"admitted": 1620 + 100 * place} for place, step in enumerate(steps.values())}
    found = judge("sweep", SWEEP, runs=[*runs, run("before", 1, before)])
    assert (len(runs), found["verdict"], found["outcome"]) == (36, verdict, label)


CAPACITY = f"""\
{command("top1", "code_top1", "code_covered", "codes_repeated")}
arms: {{W: {{start: {{sheet: k8, arm: A}}}}}}
controls: [unigram, successor]
let:
  band_u: {band("code_top1, unigram")}
  band_g: {band("code_top1, successor")}
  band_w: {band("code_top1, top1")}
power:
  covered: code_covered >= 12859
  repeated: codes_repeated >= 1024
  disagree: wins(code_top1, successor) + losses(code_top1, successor) >= 100
outcomes:
  - {{label: law, when: "code_top1 > max(unigram.top1, successor.top1) + max(band_u, band_g)"}}
  - {{label: mixed, when: code_top1 >= top1 + band_w}}
  - {{label: representation, when: code_top1 >= top1 - band_w}}
  - {{label: sparse}}
"""


@pytest.mark.parametrize(
    ("covered", "verdict", "label"), [(14175, "measured", "mixed"), (12858, "inconclusive", None)]
)
def test_capacity_is_measured_as_mixed(judge, covered, verdict, label):
    def table(both, alone):
        return marks((0, both), (3414, 3414 + alone))

    hits = {"code_top1": marks((0, 3414)), "top1": table(3414 - 3326, 61)}
    metrics = {"top1": 149, "code_top1": 3414, "code_covered": covered, "codes_repeated": 2000, "hits": hits}
    baselines = {"unigram": scored(table(3414 - 2389, 201)), "successor": scored(table(3414 - 843, 3729))}
    assert [each["top1"] for each in baselines.values()] == [1226, 6300]
    found = judge("capacity", CAPACITY, baselines=baselines, runs=[run("W", 1, {0: metrics})])
    assert (found["verdict"], found["outcome"]) == (verdict, label)
    figures = {rule["name"]: (rule["value"], rule["threshold"]) for rule in found["rules"]}
    assert (figures["disagree"], figures["law"], figures["mixed"]) == ((4572, 100), (3414, 6436), (3414, 266))


GUARD = f"""\
{command("admitted", "added_time", "audits", "rejected", "most_in_a_row")}
config: {{batches: 16404}}
arms: {{learning: {{}}, frozen: {{frozen: true}}}}
controls: [frozen]
checkpoints: [0, 4096, 16404]
stops:
  too_slow: added_time@0 > 0.15
  mostly_rejected: 2 * rejected > audits
  three_in_a_row: most_in_a_row >= 3
outcomes:
  - {{label: holds_the_shortlist, when: admitted >= frozen.admitted}}
  - {{label: erodes}}
"""


@pytest.mark.parametrize(
    ("added", "rejected", "verdict", "words"),
    [
        (0.7841, 0, "diagnostic_stop", "too_slow ended learning on seed 1 at step 0"),
        (0.1, 129, "diagnostic_stop", "mostly_rejected ended learning on seed 1 at step 16,404"),
        (0.1, 128, "measured", "holds_the_shortlist"),
    ],
)
def test_a_guards_cost_is_a_diagnostic_stop_at_step_0(judge, added, rejected, verdict, words):
    def points(added, rejected):
        counts = {0: (0, 0), 4096: (64, 0), 16404: (256, rejected)}
        return {
            step: {"admitted": 5, "added_time": added, "audits": audits, "rejected": no, "most_in_a_row": 0}
            for step, (audits, no) in counts.items()
            if step == 0 or added < 0.15
        }

    found = judge(
        "guard", GUARD, runs=[run("learning", 1, points(added, rejected)), run("frozen", 1, points(0, 0))]
    )
    assert found["verdict"] == verdict
    assert words in found["reason"]


EXPORT = f"""\
{command("top1", "loss", "f_top1", "f_loss", "d_top1", "d_loss")}
config: {{batches: 2048}}
arms: {{model: {{}}}}
seeds: [1, 2]
controls: [{{sheet: pilot, arm: model, as: before}}]
checkpoints: [1024]
let:
  a_passes: abs(top1 - f_top1) <= {band("top1, f_top1")} and abs(loss - f_loss) <= 0.04568
  d_passes: abs(d_top1 - f_top1) <= {band("d_top1, f_top1")} and abs(d_loss - f_loss) <= 0.04568
  over_floor: (seed == 1 and top1 >= 1907) or (seed == 2 and top1 >= 2294)
checks:
  reproduces: top1@1024 == before.top1@1024
outcomes:
  - {{label: both, when: a_passes and d_passes and over_floor}}
  - {{label: under_floor, when: a_passes and d_passes}}
  - {{label: only_a, when: a_passes}}
  - {{label: only_d, when: d_passes}}
  - {{label: neither}}
"""


@pytest.mark.parametrize(
    ("halfway", "top1", "verdict", "label"),
    [
        (1472, 2294, "blocked", None),
        (3845, 2294, "measured", "both"),
        (3845, 2293, "measured", "under_floor"),
    ],
)
def test_an_export_gap_is_blocked_with_no_label(judge, halfway, top1, verdict, label):
    forms = ("top1", "f_top1", "d_top1")
    last = dict.fromkeys(forms, top1) | {"loss": 2.04, "f_loss": 2, "d_loss": 2.01}
    last["hits"] = dict.fromkeys(forms, marks((0, top1)))
    runs = [run("model", seed, {1024: {"top1": halfway}, 2048: last}) for seed in (1, 2)]
    runs += [run("before", seed, {1024: {"top1": 3845}}) for seed in (1, 2)]
    found = judge("export", EXPORT, runs=runs)
    assert (found["verdict"], found["outcome"], found["arms"]["model"]["outcome"]) == (verdict, label, label)


TRANSFER = f"""\
{command("top1", "refused")}{DECIDES}
arms: {{model: {{}}}}
seeds: [1, 2]
controls: [unigram, successor]
bars:
  unigram: top1 > 1226
  successor: top1 >= 6300 + max(24, spread(top1))
fresh_checks:
  none_refused: refused == 0
fresh:
  unigram: top1 - unigram.top1 >= max({band("unigram")}, spread(top1))
  successor: top1 - successor.top1 >= max({band("successor")}, spread(top1))
  subset: top1[novel] - successor.top1[novel] >= max({band("successor", 20, "[novel]")}, spread(top1[novel]))
"""


@pytest.mark.parametrize(
    ("subset", "refused", "verdict"), [(5000, 0, "KEEP"), (0, 0, "negative"), (5000, 1, "blocked")]
)
def test_a_fresh_transfer_is_kept(judge, subset, refused, verdict):
    def on_slice(right, **metrics):
        return scored(marks((0, right), rows=14_479), **metrics)

    runs = [
        run("model", seed, {0: {"top1": panel}}, fresh=on_slice(fresh, refused=refused))
        for seed, panel, fresh in ((1, 7002, 7215), (2, 7001, 7228))
    ]
    found = judge(
        "transfer",
        TRANSFER,
        runs=runs,
        fresh_baselines={"unigram": on_slice(1279), "successor": on_slice(6582)},
        fresh_subsets={"novel": marks((subset, subset + 3594), rows=14_479)},
    )
    assert (found["verdict"], found["basis"]) == (verdict, "fresh")


WIDER = f"""\
{command("top1", "off_by", "memory", "projected_seconds")}{DECIDES}
config: {{batches: 16404}}
arms: {{wide: {{}}}}
seeds: {{from: narrow}}
controls: [unigram, successor, {{sheet: narrow, arm: model, as: before}}]
checkpoints: [0]
noise: max(24, spread(before.top1))
let:
  lead: top1 - max(unigram.top1, successor.top1)
stops:
  not_equivalent: off_by > 1e-6
  memory: memory >= 0.9
  too_slow: projected_seconds > 57600
bars:
  ahead: lead > noise
outcomes:
  - {{label: inside_the_noise, when: abs(lead) <= noise, verdict: inconclusive}}
  - {{label: mixed_between_seeds, when: any_seed(lead > 0) and any_seed(lead <= 0), verdict: inconclusive}}
"""
TABLES = {"unigram": {"top1": 37_421}, "successor": {"top1": 256_660}}


@pytest.mark.parametrize("first", [{0: {"memory": 1}}, {}], ids=["it said so", "it died"])
def test_a_wider_model_is_a_diagnostic_stop_at_step_0(judge, first):
    runs = [run("wide", 7, first), run("wide", 8, {0: {"off_by": 1.84e-6, "memory": 0.8}})]
    found = judge("wider", WIDER, rows=1_460_697, baselines=TABLES, runs=runs)
    assert found["verdict"] == "diagnostic_stop"
    assert "at step 0" in found["reason"]


@pytest.mark.parametrize(
    ("leads", "verdict", "label"),
    [
        ((900, 950), "KEEP", None),
        ((10, 20), "inconclusive", "inside_the_noise"),
        ((900, -900), "inconclusive", "mixed_between_seeds"),
        ((-900, -950), "negative", None),
    ],
)
def test_a_wider_model_inside_the_noise_is_no_negative(judge, leads, verdict, label):
    runs = [run("wide", seed, {16404: {"top1": 256_660 + lead}}) for seed, lead in enumerate(leads)]
    runs += [run("before", seed, {16404: {"top1": 250_000 + seed}}) for seed in range(2)]
    found = judge("wider", WIDER, rows=1_460_697, baselines=TABLES, runs=runs)
    assert (found["verdict"], found["outcome"]) == (verdict, label)
