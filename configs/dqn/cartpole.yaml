# Balance a pole.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    hidden: [128, 128]
    lr: {start: 2.3e-3, end: 0.0}
    buffer_size: 100_000
    update_every: 250
    updates: 64
    n_step: 3
    epsilon: {start: 1.0, end: 0.04, share: 0.16}
    normalize_obs: false
    # With the squared error, the last policy is less steady here.
    use_huber: true
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: CartPole-v1
  steps: 50_000
  eval_every: 2500
best_by: evaluation
