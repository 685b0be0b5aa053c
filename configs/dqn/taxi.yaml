# Carry a passenger, with only the moves that the env allows.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    hidden: [64, 64]
    lr: {start: 2.0e-3, end: 0.0}
    gamma: 0.95
    batch_size: 128
    buffer_size: 100_000
    update_every: 256
    updates: 16
    target_every: 1000
    epsilon: {start: 1.0, end: 0.1, share: 0.3}
    # The other settings go with these. The defaults are fairer to rare events.
    use_huber: true
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: Taxi-v4
  action_masks: true
  steps: 300_000
  num_envs: 8
  eval_every: 50_000
best_by: evaluation
