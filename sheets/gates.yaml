# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# The stop rule ends a run that is losing its shortlist, which is a diagnosis and not a negative.
format: 1
name: gates
question: Does the relation read shortlist more targets when its gates learn than when they stay shut?
trainer: discrete
dataset: text
config:
  read: relation
  schedule: interleaved
  start: sixteen
  batches: 8192
arms:
  learning: {}
  shut: {frozen: [read]}
seeds: [1, 2]
controls: [shut]
checkpoints: [2048, 4096]
noise: max(ceil(rows / 600), spread(shut.admitted))
checks:
  something_to_lose: start.admitted > 0
stops:
  shortlist_lost: 4 * admitted < start.admitted
bars:
  more_admitted: admitted >= shut.admitted + noise
cost: {gpu_minutes: 0.2, usd: 0.02}
decides:
  keep: Let the gates learn in later sheets.
  negative: Keep the gates shut.
