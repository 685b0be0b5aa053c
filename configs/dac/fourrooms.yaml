# Reach a fixed goal in Four Rooms with four options.
seed_everything: 0
model:
  class_path: DAC
  init_args:
    hidden: [64]
    rollout_steps: 128
    batch_size: 512
    lr: 3.0e-3
    gamma: 0.95
    entropy_weight: 0.01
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
