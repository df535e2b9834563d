# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# A short dose, to see that learning works at all before a full pass is paid for.
format: 1
name: pilot
question: Do 2,048 batches of single moves lower the panel's loss by more than the seeds differ?
trainer: discrete
dataset: text
config: {read: route, objective: A, batches: 2048}
arms:
  trained: {}
  untrained: {batches: 0}
seeds: [1, 2]
controls: [untrained, unigram]
checkpoints: [512, 1024]
noise: max(1, spread(untrained.loss))
checks:
  same_start: start.loss == untrained.loss
  has_rivals: 2 * rivalless < rows
power:
  moved: accepted >= 5
bars:
  lower_loss: loss <= untrained.loss - noise
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Run a full pass.
  negative: Look at the loss before spending more batches on it.
tags: [pilot]
