# Hopper, which may be too fast in 25 steps of an episode.
model:
  class_path: PPO
  init_args:
    rollout_steps: 256
    batch_size: 512
    lr: {start: 6.0e-4, end: 0.0}
    initial_log_std: -0.5
    compile: true
data:
  env: Hopper-v5
  wrappers: ["benchmarks.limits.envs:SpeedCost"]
  cost_limits: {cost: 25}
  num_envs: 16
  steps: 2_000_000
  eval_every: 100_000
