# Walker2d from about 10,000 logged steps. Give the file as --data.dataset. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: BC
  init_args:
    hidden: [128, 128]
    lr: {start: 1.0e-3, end: 0.0}
    obs_clip: 10.0
data:
  class_path: OfflineData
  init_args:
    env: lightning_rl/Walker2dD4RL-v0
    steps: 10_000
    eval_every: 2500
    eval_episodes: 5
