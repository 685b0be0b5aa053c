# Zipkin's lost-sales inventory. The benchmark sets its penalty and lead time.
model:
  class_path: PPO
  init_args:
    gamma: 0.95
    gae_lambda: 0.5
    lr: {start: 3.0e-3, end: 0.0}
    normalize_obs: false
    rollout_steps: 32
    batch_size: 1024
    passes: 5
    initial_log_std: -1.0
    compile: true
data:
  env: benchmarks.limits.envs:LostSales
  vectorized: true
  num_envs: 256
  steps: 1_000_000
  eval_every: 200_000
  eval_episodes: 256
