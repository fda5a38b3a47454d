# Support vector regression on a table with a text column and empty cells.
data:
  train: data/crops.csv
  target: yield
  test_fraction: 0.2
model:
  type: svr
  C: 3
  epsilon: 0.1  # in standard deviations of the target, which is scaled
output: ../runs/regression
