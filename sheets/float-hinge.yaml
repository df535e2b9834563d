# All three arms see the same rows from the same start. Staging adds the export-gap bar to the float arms.
format: 1
name: float-hinge
question: On the same rows, does a float table, snapped to roots, predict better than discrete moves do?
trainer: float_hinge
dataset: text
config: {context: 8, batch_rows: 256, batches: 7500, learning_rate: 1, pull: 0.001}
arms:
  one: {rivals: 1}
  eight: {rivals: 8}
  bvg: {trainer: discrete, coordinates: 64}
seeds: {draw: 3}
controls: [bvg, unigram, successor]
checkpoints: [2500, 5000]
bars:
  beats_moves: beats(bvg)
  beats_unigram: beats(unigram)
outcomes:
  - {label: lost_in_export, when: float_top1 > unigram.top1 and top1 <= unigram.top1}
  - {label: not_learned, when: float_top1 <= unigram.top1}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Train in floats and ship the export.
  negative: Close this float configuration; learn by moves.
