# Balance a pole.
seed_everything: 0
model:
  class_path: TRPO
  init_args:
    rollout_steps: 256
    batch_size: 256
    damping: 0.01
    gae_lambda: 0.98
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: CartPole-v1
  steps: 60_000
  num_envs: 4
  eval_every: 5000
best_by: evaluation
