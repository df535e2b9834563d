# What `keepgate demo` runs where there is no GPU. It copies this folder, and puts the panel in it.
format: 1
name: demo
question: Does a table of token triples predict the next token better than the successor table?
trainer: {code: ., train: python triples.py train, predict: python triples.py predict}
dataset: text
device: host
arms:
  honest: {counts_from: training}
  leaky: {counts_from: panel}  # the commonest accident: the test data got into the training data
seeds: {draw: 3}
controls: [successor]
bars:
  ahead: beats(successor)
fresh:
  ahead: beats(successor)
cost: {gpu_minutes: 0, usd: 0}
decides:
  keep: Use the table that passed on the slice.
  negative: Stay with the successor table.
