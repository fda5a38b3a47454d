# Kernel ridge regression with an intercept.
data:
  train: data/crops.csv
  target: yield
  test_fraction: 0.2
model:
  type: ls-svr
  C: 10
output: ../runs/least-squares
