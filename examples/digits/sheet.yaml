format: 1
name: deep-forest
question: Does a forest of deep trees read digits better than one of shallow trees?
trainer: {code: ./code, train: python train.py, predict: python predict.py}
dataset: digits
device: host
config: {n_estimators: 50}
arms:
  shallow: {max_depth: 1}
  deep: {max_depth: 12}
seeds: {draw: 3}
controls: [shallow]
bars: {better: beats(shallow)}
fresh: {still_better: beats(shallow)}
cost: {gpu_minutes: 0, usd: 0}
decides:
  keep: Grow deep trees from now on.
  negative: Keep the shallow trees, which are smaller.
