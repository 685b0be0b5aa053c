# MultiNorm from biased starts, with noise that holds a direction long enough to find the far peak.
seed_everything: 0
model:
  class_path: TD3
  init_args:
    hidden: [64, 64]
    lr: {start: 2.0e-3, end: 0.0}
    tau: 0.05
    batch_size: 128
    warmup_steps: 2000
    warmup_action: zero
    update_every: 1000
    updates: 125
    exploration_noise: {start: 5.0, end: 1.0}
    noise_correlation: 0.99
data:
  env: lightning_rl/MultiNormHard-v0
  eval_env: lightning_rl/MultiNormEasy-v0
  steps: 150_000
  num_envs: 10
  eval_episodes: 20
best_by: evaluation
