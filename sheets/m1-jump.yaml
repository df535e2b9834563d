# The M1 bar for the jump rule, tested on a fresh slice. docs/learning.md defines the two arms.
format: 1
name: m1-jump
question: With looks and a copy pointer, does the port read beat the successor and trigram tables?
trainer: discrete
dataset: text
config:
  rule: jump
  read: port
arms:
  ports: {}
  looks: {looks: 3, copy_pointer: true}
seeds: {draw: 3}
controls: [ports, unigram, successor, trigram]
checks:
  generates: tokens_per_second > 0
bars:
  above_unigram: beats(unigram)
  above_successor: beats(successor)
  above_trigram: beats(trigram)
fresh:
  above_successor: beats(successor)
  above_trigram: beats(trigram)
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: M1 is met, and the trigram table is beaten at top-1.
  negative: The jump rule does not beat these tables on this text.
