# Reach a fixed goal in Four Rooms with four options.
seed_everything: 0
model:
  class_path: OptionCritic
  init_args:
    hidden: [64]
    lr: {start: 3.0e-3, end: 0.0}
    gamma: 0.95
    normalize_reward: false
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: lightning_rl/FourRooms-v0
  env_kwargs: {move_after: null}
  steps: 200_000
  num_envs: 16
  eval_every: 20_000
  eval_episodes: 20
trainer:
  callbacks:
    - class_path: OptionPictures
    - class_path: FourRoomsMaps
