# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# The M1 bar. Scores come from the exported integer model, and the record has its tokens per second.
format: 1
name: m1
question: Is the exported model's first choice right more often than both the unigram and the successor table?
trainer: discrete
dataset: text
arms:
  model: {}
seeds: {draw: 2}
controls: [unigram, successor]
noise: max(ceil(rows / 600), spread(top1))
checks:
  generates: tokens_per_second > 0
bars:
  above_unigram: top1 > unigram.top1 + noise
  above_successor: top1 > successor.top1 + noise
fresh:
  above_successor: top1 > successor.top1 + noise
outcomes:
  - {label: above_trigram, when: top1 > trigram.top1 + noise}
  - {label: between_the_tables, when: unigram.top1 < top1 and top1 <= successor.top1}
  - {label: below_unigram, when: top1 <= unigram.top1}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: M1 is met.
  negative: This learning rule does not meet M1.
