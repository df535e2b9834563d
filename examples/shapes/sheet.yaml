# First: uv run draw.py shapes, and keepgate dataset add shapes shapes/
format: 1
name: convolutions
question: Do convolutions tell shapes apart better than a linear model does?
trainer:
  code: ./code
  train: python shapes.py train
  predict: python shapes.py predict
  metrics: {loss: {min: 0, better: lower}}
dataset: shapes
config: {batches: 500, rate: 0.003}
arms:
  linear: {model: linear}
  convolutions: {model: convolutions}
seeds: {draw: 3}
controls: [linear]
checkpoints: [100, 200, 300, 400]
bars: {better: beats(linear)}
fresh: {still_better: beats(linear)}
cost: {gpu_minutes: 2, usd: 0.1}
decides:
  keep: Use convolutions for pictures of shapes.
  negative: Stay with the linear model.
