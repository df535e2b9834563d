# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# The guard rolls a run back whenever held-out training rows lose their targets from the shortlist.
format: 1
name: guard
question: Does the admission guard hold the shortlist and still let the loss fall?
trainer: discrete
dataset: text
config: {start: sixteen, batches: 8192}
arms:
  guarded:
    guard: {rows: 3847, every: 64, slack: 24}
  unguarded: {}
seeds: [1, 2]
controls: [unguarded]
checkpoints: [2048, 4096]
noise: max(ceil(rows / 600), spread(unguarded.admitted))
stops:
  always_rolled_back: audits >= 32 and rollbacks == audits
bars:
  holds_shortlist: admitted >= unguarded.admitted + noise
  still_learns: loss < start.loss
outcomes:
  - {label: mostly_rolled_back, when: 2 * rollbacks > audits}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Train with the guard on.
  negative: The guard does not protect the shortlist at this slack.
