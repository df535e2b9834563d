# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# UOR-R4's K16 experiment. Objective R tends to pile the tokens into some twenty cells; A leaves them spread.
format: 1
name: k16
question: With 16 cells kept, does one pass of objective A or R predict five points better than the unigram table?
trainer: discrete
dataset: text
config:
  read: route
  start: sixteen
  kept_cells: 16
arms:
  A: {objective: A}
  R: {objective: R}
seeds: [1, 2]
controls: [unigram, successor]
noise: max(ceil(rows / 120), spread(top1))
let:
  lead: ceil(rows / 20)
  fewest_cells: max(32, ceil(A.cells / 2))
  shortlisted: admitted >= ceil(rows / 3)
bars:
  first_choice: top1 >= unigram.top1 + lead
  first_eight: top8 >= unigram.top8 + lead
  shortlist: shortlisted
  keeps_its_cells: {rule: cells >= fewest_cells, arms: [R]}
outcomes:
  - {label: occupancy_collapse, when: cells < fewest_cells}
  - {label: admission_capped, when: not shortlisted}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Confirm the objective on a fresh slice.
  negative: Neither objective will do as it stands, so charge for crowded cells.
