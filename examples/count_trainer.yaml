# Start a worker with: keepgate worker --command counts=examples/count_trainer.py
format: 1
name: count-trainer
question: Does a table counted on 100,000 sampled rows beat the unigram, row for row?
trainer:
  command: counts
  # sha256sum examples/count_trainer.py
  digest: a0b8b265e94174182b3f1ad5e6f0ed4b78d84a80e3849883d9fff24e631b428e
  metrics: [top1, contexts]
dataset: text
device: host
config: {batches: 100, batch_rows: 1000}
arms:
  one_token: {context: 1}
  two_tokens: {context: 2}
seeds: {draw: 3}
controls: [unigram]
checkpoints: [10]
checks:
  starts_empty: start.contexts == 0
bars:
  beats_unigram: beats(unigram)
cost: {gpu_minutes: 0, usd: 0}
decides:
  keep: Use the table as a control for larger models.
  negative: Look for a fault in how the rows are read.
