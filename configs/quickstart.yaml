# Tell two spirals apart: dsvm train configs/quickstart.yaml
data:
  train: data/spirals.csv
  target: arm
  test_fraction: 0.2
model:
  type: svc
  kernel: rbf
  C: 10
  gamma: 4
  tol: 1e-3
output: ../runs/quickstart
