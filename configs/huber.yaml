# Huber regression, which the gross errors in this table pull less than they pull least squares.
data:
  train: data/crops.csv
  target: yield
  test_fraction: 0.2
model:
  type: huber-svr
  C: 10
  delta: 0.2
output: ../runs/huber
