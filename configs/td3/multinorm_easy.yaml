# MultiNorm from uniform starts: the TD3 baseline of the ALH paper.
seed_everything: 0
model:
  class_path: TD3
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
