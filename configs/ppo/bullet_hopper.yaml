# Hop in PyBullet. Needs the bullet extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 256
    batch_size: 128
    lr: {start: 5.0e-4, end: 0.0}
    gamma: 0.98  # with 0.99 and no entropy bonus, it learns to stand still for a return of about 1,000
    entropy_weight: 0.01
    initial_log_std: -0.5
data:
  env: HopperBulletEnv-v0
  steps: 400_000
  num_envs: 8
  eval_every: 40_000
  eval_episodes: 3
best_by: evaluation
