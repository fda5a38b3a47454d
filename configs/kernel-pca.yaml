# The leading components of the centred kernel. `dsvm predict` writes them.
data:
  train: data/spirals.csv
  features: [x, y]
model:
  type: kernel-pca
  kernel: rbf
  gamma: 1
  n_components: 4
output: ../runs/kernel-pca
