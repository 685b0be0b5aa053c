# Swing a pendulum up without seeing its velocity.
seed_everything: 0
model:
  class_path: SAC
  init_args:
    recurrent: 32
    recurrent_burn_in: 24
    recurrent_steps: 8
    hidden: [64, 64]
    lr: {start: 3.0e-3, end: 0.0}
    gamma: 0.98
    tau: 0.02
    batch_size: 128
    update_every: 100
    updates: 12
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    noise_color: 0  # the other settings go with white noise
data:
  env: Pendulum-v1
  wrappers: [HideEntries: {entries: [2]}]
  steps: 50_000
best_by: evaluation
