# Choose C and gamma by cross-validation: dsvm tune configs/tune.yaml
data:
  train: data/spirals.csv
  target: arm
  test_fraction: 0.2
model:
  type: svc
tune:
  folds: 5
  scoring: accuracy
  grid: {C: [0.01, 0.1, 1, 10], gamma: [0.25, 1, 4, 16, 64]}
output: ../runs/tune
