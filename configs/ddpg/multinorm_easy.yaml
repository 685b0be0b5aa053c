# MultiNorm from uniform starts: DDPG with the sizes and rates of ALH, to compare like with like.
seed_everything: 0
model:
  class_path: DDPG
  init_args:
    hidden: [64, 64]
    lr: 3.0e-4
    batch_size: 512
    warmup_steps: 25_000
    normalize_obs: false
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    noise_color: 0  # white, as in the paper
data:
  env: lightning_rl/MultiNormEasy-v0
  steps: 2_000_000
  eval_every: 5000
trainer:
  callbacks:
    - class_path: lightning_rl.callbacks.MultiNormDiagnostics
      init_args: {every: 20}
best_by: evaluation
