# Set ten bits, with no reward until all are right.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    hindsight: 4
    hidden: [128, 128]
    lr: 1.0e-3
    gamma: 0.9
    batch_size: 128
    warmup_steps: 200
    target_every: 100
    epsilon: {start: 1.0, end: 0.1, share: 0.2}
    # The other settings go with these. The defaults are fairer to rare events.
    use_huber: true
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: lightning_rl/BitFlipping-v0
  steps: 5000
  eval_every: 1000
  eval_episodes: 20
best_by: evaluation
