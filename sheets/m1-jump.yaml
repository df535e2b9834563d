# The M1 bar for the jump rule, confirmed on a fresh slice. docs/learning.md defines the two arms.
format: 1
name: m1-jump
question: Does the port read beat the successor table, and with looks and a copy pointer the trigram table too?
trainer: discrete
dataset: text
config:
  rule: jump
  read: port
arms:
  ports: {}
  looks: {looks: 3, copy_pointer: true}
seeds: {draw: 2}
controls: [unigram, successor, trigram]
# At least two standard deviations of a fair coin over the rows on which the model and the table disagree.
noise: max(spread(top1), ceil_sqrt(4 * (wins(successor) + losses(successor))))
checks:
  generates: tokens_per_second > 0
bars:
  above_unigram: top1 > unigram.top1 + noise
  above_successor: top1 > successor.top1 + noise
  above_trigram: {rule: top1 > trigram.top1 + noise, arms: [looks]}
fresh:
  above_successor: top1 > successor.top1 + noise
outcomes:
  - {label: above_trigram, when: top1 > trigram.top1 + noise}
  - {label: not_above_trigram, when: top1 <= trigram.top1 + noise}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: M1 is met.
  negative: The jump rule does not meet M1 on this text.
