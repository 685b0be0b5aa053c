# Hop in PyBullet. Needs the bullet extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 256
    batch_size: 128
    lr: {start: 5.0e-4, end: 0.0}
    gamma: 0.985  # 0.98 tends to dive forward and fall, and 0.99 to stand still
    entropy_weight: {start: 0.04, end: 0.01}  # or the noise dies away before it has found a hop
    initial_log_std: -0.5
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
    noise_color: 0  # the other settings go with white noise
data:
  env: HopperBulletEnv-v0
  steps: 1_000_000
  num_envs: 8
  eval_every: 50_000
  eval_episodes: 3
best_by: evaluation
