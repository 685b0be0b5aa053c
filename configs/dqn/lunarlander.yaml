# Land on the moon. Needs the box2d extra.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    lr: {start: 1.0e-3, end: 0.0}
    batch_size: 128
    buffer_size: 100_000
    update_every: 64
    updates: 16
    n_step: 3
    duelling: true
    target_every: 500
    epsilon: {start: 1.0, end: 0.02, share: 0.2}
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    use_huber: true
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: LunarLander-v3
  steps: 300_000
  num_envs: 8
  eval_every: 25_000
best_by: evaluation
