# A sheet says what will run and what would count as success, before anything runs.
# Edit it, then: keepgate sheet check FILE, and keepgate sheet stage FILE.
format: 1
name: $name
question: Does the model predict the next token better than the unigram table?

trainer: discrete  # or float_hinge, or {command: NAME, digest: SHA256, metrics: [top1]}
dataset: $dataset  # a name from `keepgate dataset list`
device: $device  # cuda needs a GPU; host is a rehearsal on the CPU

# Settings that the arms share. Staging fills in the rest; `keepgate sheet schema` lists them all.
config:
  read: route
  kept_cells: 8
  # batches: 16_404  # the last step; one pass over the coordinates by default

# Each arm overrides `config`, and runs once on each seed.
arms:
  A: {objective: A}
  R: {objective: R}
seeds: {draw: 3}  # drawn at release, so none can be tried beforehand; more seeds detect smaller effects

# What the arms are compared with: unigram, successor, trigram, or an arm, which then gets no verdict.
controls: [unigram]
# checkpoints: [4096]  # steps to score besides 0 and the last; only the last decides

# `beats` is a one-sided paired test, over both seeds and documents. Other rules are exact arithmetic,
# where top1 is this run's, start.top1 its step 0, A.top1 arm A's on the same seed, and unigram.top1 a baseline's.
alpha: 0.05  # the chance that any arm passes with no real effect
# let: {five_points: ceil(0.05 * rows)}  # named values
bars:  # all must hold on the panel, which labs can read
  beats_unigram: beats(unigram)
  # by_a_margin: beats(unigram, top1, five_points)
  # spread_out: {rule: cells >= 32, arms: [R]}
fresh:  # an arm that clears the bars spends a sealed slice; only a `beats` here can confirm its KEEP
  holds_up: beats(unigram)

# checks: {scored: rows > 0}  # false means that the instrument is at fault: blocked
# power: {learned: accepted >= 10}  # false means that the test could not decide: inconclusive
# stops: {eroded: 2 * admitted < start.admitted}  # ends a run at a checkpoint
# outcomes: [{label: collapsed, when: cells < 32}]  # your own labels, recorded beside the verdict

cost: {gpu_minutes: 1, usd: 0.05}  # an estimate for the owner; it never cancels a run
decides:
  keep: Test the objective against the successor table.
  negative: Close this configuration and try another learning rule.

# tags: [pilot]  # the owner can hold every sheet that has a tag
# parent: an-earlier-sheet
# after: {sheet: an-earlier-sheet, verdict: KEEP}  # must be on record before this one is released
