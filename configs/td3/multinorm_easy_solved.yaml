# MultiNorm from uniform starts, with settings that reach the optimum.
seed_everything: 0
model:
  class_path: TD3
  init_args:
    hidden: [64, 64]
    lr: 2.0e-3
    tau: 0.05
    batch_size: 128
    warmup_steps: 2000
    update_every: 1000
    updates: 125
    exploration_noise: 0.5
    noise_color: 0  # the other settings go with white noise
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: lightning_rl/MultiNormEasy-v0
  steps: 60_000
  num_envs: 10
  eval_every: 5000
  eval_episodes: 20
best_by: evaluation
