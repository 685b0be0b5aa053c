# MultiNorm from uniform starts: ALH-g with its paper's settings.
seed_everything: 0
model:
  class_path: ALH
  init_args:
    acting_rule: greedy
    hidden: [64, 64]
    hypothesis_size: 64
    local_size: 128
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
