# The Fisher kernel of a Gaussian mixture, which is fitted on the training rows.
data:
  train: data/spirals.csv
  target: arm
  test_fraction: 0.2
model:
  type: svc
  kernel: {name: fisher, mixture: 24}
  C: 1
output: ../runs/fisher
