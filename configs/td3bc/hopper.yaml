# Hopper from about 10,000 logged steps. Give the file as --data.dataset. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: TD3BC
  init_args:
    hidden: [128, 128]
    lr: {start: 1.0e-3, end: 0.0}
    # Plain scaling. The default suits any units.
    normalize_reward: false
data:
  class_path: OfflineData
  init_args:
    env: lightning_rl/HopperD4RL-v0
    steps: 10_000
    eval_every: 2500
    eval_episodes: 5
