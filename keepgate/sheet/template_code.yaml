# A sheet says what will run and what would count as success, before anything runs.
# Edit it, then: keepgate try FILE, and keepgate sheet stage FILE.
format: 1
name: $name
question: $question

trainer:
  code: $folder  # a path from this file
  train: $train  # leaves the model in $$KEEPGATE_RUN/outputs
  predict: $predict  # is given inputs with no answers; Keepgate scores what it predicts
dataset: $dataset
device: $device  # cuda asks for a worker with a GPU, and host for any

config: {}  # settings that the arms share; the code finds them in config.json
arms:  # each overrides `config`, and runs once on each seed
  mine: {}
seeds: {draw: 3}  # drawn at release; the code finds its seed in run.json
# deterministic: true  # if the seed changes nothing in the model

controls: [$baseline]  # baselines, or arms, which then get no verdict
bars:  # must hold on the panel, which labs can read
  better: beats($baseline)  # a one-sided paired test of $metric
fresh:  # must hold on a sealed slice as well, for a confirmed KEEP
  still_better: beats($baseline)

cost: {gpu_minutes: 1, usd: 0.05}  # an estimate for the owner; it never cancels a run
decides:
  keep: Use this model as the control of the next sheet.
  negative: Try another model.
