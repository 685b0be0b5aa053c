# Balance a pole with four options.
seed_everything: 0
model:
  class_path: DAC
  init_args:
    rollout_steps: 128
    batch_size: 256
    lr: 1.0e-3
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: CartPole-v1
  steps: 100_000
  num_envs: 8
best_by: evaluation
