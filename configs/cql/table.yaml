# Discrete decisions from a log, without an env. Give the file as --data.dataset, and its columns as --data.columns.
seed_everything: 0
model:
  class_path: CQL
  init_args:
    lr: {start: 1.0e-3, end: 0.0}
data:
  class_path: OfflineData
  init_args:
    steps: 10_000
    eval_every: 2500
