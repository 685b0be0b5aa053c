# Balance a pole without seeing any velocity.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    recurrent: 32
    recurrent_burn_in: 24
    recurrent_steps: 8
    hidden: [64, 64]
    lr: {start: 1.5e-3, end: 0.0}
    batch_size: 128
    update_every: 256
    updates: 12
    n_step: 5
    target_every: 1000
    epsilon: {start: 1.0, end: 0.04, share: 0.16}
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    use_huber: true
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: CartPole-v1
  wrappers: [HideEntries: {entries: [1, 3]}]
  steps: 200_000
  num_envs: 8
  eval_every: 25_000
best_by: evaluation
