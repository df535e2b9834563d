# One of UOR-R4's campaigns, with that project's own bars. They state no error rate: in your sheets, use `beats`.
# Objective R wins its shortlist by crowding the tokens together; `occupancy` charges for the crowd.
format: 1
name: occupancy
question: Does a charge for crowded cells keep the tokens spread while admitting more targets than objective A?
trainer: discrete
dataset: text
config: {start: sixteen, kept_cells: 16}
arms:
  charged: {objective: occupancy}
  A: {objective: A}
  R: {objective: R}
seeds: [1, 2]
controls: [A, R]
noise: max(ceil(rows / 120), spread(A.admitted))
bars:
  stays_spread: cells >= 2 * R.cells
  admits_more: admitted >= A.admitted + noise
outcomes:
  - {label: occupancy_collapse, when: cells < 2 * R.cells}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: Use the occupancy objective against the M1 bar.
  negative: This charge does not cure the collapse.
