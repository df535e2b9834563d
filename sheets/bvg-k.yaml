# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# Every arm sees the same batches, so the joint arms have visited 8 or 64 times as many coordinates.
format: 1
name: bvg-k
question: On the same rows, do jointly verified moves predict better than one move a batch?
trainer: discrete
dataset: text
config: {batches: 4096}
arms:
  single: {coordinates: 1}
  joint8: {coordinates: 8}
  joint64: {coordinates: 64}
seeds: {draw: 2}
controls: [single, unigram]
# Two standard deviations of wins less losses. It ignores the luck of training, so a placebo can clear it.
noise: max(1, ceil_sqrt(4 * disagreements))
let:
  disagreements: wins(single) + losses(single)
power:
  arms_differ: disagreements >= 16
bars:
  more_hits: wins(single) - losses(single) >= noise
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Score many coordinates on each batch.
  negative: Keep to single moves.
