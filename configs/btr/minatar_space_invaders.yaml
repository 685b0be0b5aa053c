# MinAtar's Space Invaders with all six actions, sized for one core. Needs the minatar extra.
seed_everything: 0
model:
  class_path: BTR
  init_args:
    encoder: {name: grid, channels: 8}
    layer_norm: true
    hidden: [64]
    lr: {start: 1.0e-3, end: 0.0}
    batch_size: 128
    buffer_size: 100_000
    warmup_steps: 5000
    update_every: 256
    updates: 8
    target_every: 2048
    n_step: 5
    prioritized: 0.5
    epsilon: {start: 1.0, end: 0.05, share: 0.1}
    # The other settings go with these. The defaults are fairer to rare events.
    priority_correction: 0.2
    use_huber: true
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: MinAtar/SpaceInvaders-v0
  num_envs: 64
  steps: 1_000_000
  eval_every: 250_000
  eval_episodes: 20
best_by: evaluation
