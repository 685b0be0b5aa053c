# 1,024 CartPoles as one batched env, with the networks and batches of the speed benchmark.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 32
    batch_size: 4096
    passes: 4
    lr: {start: 3.0e-3, end: 0.0}
    normalize_obs: false
    compile: true
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: CartPole-v1
  vectorized: true
  num_envs: 1024
  steps: 2_000_000
  eval_every: 250_000
  eval_episodes: 100
best_by: evaluation
