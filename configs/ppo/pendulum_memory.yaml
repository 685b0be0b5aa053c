# Swing a pendulum up without seeing its velocity.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    recurrent: 64
    recurrent_steps: 16
    hidden: [64]
    rollout_steps: 128
    batch_size: 256
    passes: 8
    lr: {start: 2.0e-3, end: 0.0}
    gamma: 0.95
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
    noise_color: 0  # the other settings go with white noise
data:
  env: Pendulum-v1
  wrappers: [HideEntries: {entries: [2]}]
  steps: 300_000
  num_envs: 8
  eval_every: 50_000
best_by: evaluation
