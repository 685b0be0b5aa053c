# Cross Four Rooms from 13 x 13 frames, with a small CNN.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    encoder: {name: cnn, layers: [[8, 3, 2]]}
    hidden: [64]
    lr: 1.0e-3
    gamma: 0.9
    duelling: true
    update_every: 64
    updates: 8
    target_every: 512
    epsilon: {start: 1.0, end: 0.1, steps: 25_000}
    buffer_size: 50_000
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: lightning_rl/FourRooms-v0
  env_kwargs: {move_after: null, cell_pixels: 1}
  wrappers: [RenderedObservation]
  max_episode_steps: 50  # so that the return, 1 on arrival, tells a quick policy from a slow one
  steps: 80_000
  num_envs: 16
  eval_every: 20_000
  eval_episodes: 30
best_by: evaluation
