# Swing a pendulum up and hold it.
seed_everything: 0
model:
  class_path: ALHDDPG
  init_args:
    hidden: [64, 64]
    hypothesis_hidden: [32, 32]
    hypothesis_size: 8
    lr: 2.0e-3
    gamma: 0.98
    tau: 0.02
    batch_size: 128
    noise_color: 0  # the other settings go with white noise
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: Pendulum-v1
  eval_every: 1000
  steps: 14_000
best_by: evaluation
