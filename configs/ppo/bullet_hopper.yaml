# Hop in PyBullet. Needs the bullet extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 256
    batch_size: 128
    lr: {start: 3.0e-4, end: 0.0}
    initial_log_std: 0.0  # with less noise it learns to stand still, for a return of about 1,000
data:
  env: HopperBulletEnv-v0
  steps: 1_000_000
  num_envs: 8
  eval_every: 50_000
  eval_episodes: 3
best_by: evaluation
