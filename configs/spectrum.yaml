# A string kernel on the counts of substrings of length 5.
data:
  train: data/motifs.csv
  text: sequence
  target: kind
  test_fraction: 0.2
model:
  type: svc
  kernel: {name: spectrum, k: 5}
  C: 10
output: ../runs/spectrum
