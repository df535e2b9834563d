# What `keepgate demo` runs: the two published arms of k16.yaml and the jump rule, held to one bar.
format: 1
name: demo
question: Which learning rule makes the model's first choice right more often than the successor table's?
trainer: discrete
dataset: text
arms:
  A: {read: route, start: sixteen, kept_cells: 16, objective: A}
  R: {read: route, start: sixteen, kept_cells: 16, objective: R}
  jump: {rule: jump, read: port, looks: 3, copy_pointer: true}
seeds: [1, 2]
controls: [unigram, successor, trigram]
checkpoints: [1, 4, 8, 10, 2000, 6000]  # the jump rule takes about a dozen steps, the others 16,404
noise: max(ceil(rows / 120), spread(top1))
bars:
  above_successor: top1 > successor.top1 + noise
fresh:
  above_successor: top1 > successor.top1 + noise
outcomes:
  - {label: above_trigram, when: top1 > trigram.top1 + noise}
  - {label: occupancy_collapse, when: 2 * cells < A.cells}
  - {label: admission_capped, when: 3 * admitted < rows}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Adopt the rule that cleared the bar.
  negative: None of these rules will do.
