# What `keepgate demo` runs. The bar is the kind that fools people: an arm's best run against the control's
# average. Both arms usually clear it on the panel, and the test on the fresh slice tells them apart.
format: 1
name: demo
question: Does training twice as long, or the jump rule, predict the next token better than the published rule?
trainer: discrete
dataset: text
arms:
  published: {batches: 2000}
  longer: {batches: 4000}
  jump: {rule: jump, read: port, looks: 3, copy_pointer: true}
seeds: {draw: 3}
controls: [published, trigram]
checkpoints: [1, 4, 8, 10, 1000]  # the jump rule takes about a dozen steps
alpha: 0.01
bars:
  looks_better: any_seed(top1 > mean(published.top1))
fresh:
  is_better: beats(published)
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Adopt what passed the test on the slice.
  negative: Stay with the published rule.
