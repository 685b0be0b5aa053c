# MultiNorm from biased starts, with noise that holds a direction long enough to come upon the far peak.
seed_everything: 0
model:
  class_path: TD3
  init_args:
    hidden: [64, 64]
    lr: {start: 0.0, end: 4.0e-4}  # the actor waits for the critic, or its tanh saturates on the way to the near peak
    critic_lr: 2.0e-3
    tau: 0.05
    batch_size: 128
    warmup_steps: 2000
    warmup_action: zero
    update_every: 1000
    updates: 125
    exploration_noise: 10.0
    noise_correlation: 0.98
    noise_color: 0  # the other settings go with white noise
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: lightning_rl/MultiNormHard-v0
  eval_env: lightning_rl/MultiNormEasy-v0
  steps: 250_000
  num_envs: 10
  eval_episodes: 30
best_by: evaluation
