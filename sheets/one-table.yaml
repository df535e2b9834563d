# One table of codes is input, address and output. The control arm has the same read and the published rule.
format: 1
name: one-table
question: Judged on all the training rows, do moves take a one-table model above twice the unigram's top-1?
trainer: discrete
dataset: text
config:
  read: turn
  kept_cells: 256
arms:
  jump: {rule: jump}
  batch: {rule: batch}
seeds: {draw: 3}
controls: [batch, unigram, successor, trigram]
bars:
  twice_unigram: beats(unigram, top1, unigram.top1)
  above_batch_rule: beats(batch)
outcomes:
  - {label: above_successor, when: beats(successor)}
  - {label: not_above_successor}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Moves can learn this model, given enough evidence. Try a read that sees more than the last token.
  negative: More evidence is not enough for one table.
