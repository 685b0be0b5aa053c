# Carry a passenger, with only the moves that the env allows.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 128
    batch_size: 256
    passes: 4
    lr: {start: 2.0e-3, end: 0.0}
    gamma: 0.95
    entropy_weight: {start: 0.02, end: 0.0}
    # The other settings go with these. The defaults are fairer to rare events.
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: Taxi-v4
  action_masks: true
  steps: 300_000
  num_envs: 8
  eval_every: 50_000
best_by: evaluation
