# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# Nothing is trained: one model is scored with wider and wider shortlists.
# To sweep a trained model, add `start: {sheet: pilot, arm: trained}` to `config` once the pilot has run.
format: 1
name: k-sweep
question: How many cells must the writer keep before a quarter of the targets are admitted?
trainer: discrete
dataset: text
config: {batches: 0}
arms:
  k8: {kept_cells: 8}
  k16: {kept_cells: 16}
  k32: {kept_cells: 32}
  k64: {kept_cells: 64}
  k128: {kept_cells: 128}
seeds: [1, 2]
controls: [k8]
noise: max(ceil(rows / 120), spread(k8.admitted))
checks:
  nothing_trained: accepted == 0
bars:
  quarter_admitted: admitted >= ceil(rows / 4)
  wider_helps: admitted >= k8.admitted + noise
outcomes:
  - {label: half_admitted, when: 2 * admitted >= rows}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Train with the smallest shortlist that passed.
  negative: Width alone is not enough, so change the addresses.
