# Four Rooms with a goal that moves after 1,000 episodes: four options.
seed_everything: 0
model:
  class_path: OptionCritic
  init_args:
    hidden: [64]
    lr: 3.0e-3
    gamma: 0.95
    normalize_reward: false
    # The other settings go with these. The defaults are fairer to rare events.
    max_grad_norm: 5.0
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
data:
  env: lightning_rl/FourRooms-v0
  steps: 200_000
  num_envs: 16
  eval_every: 100_000
  eval_episodes: 2
trainer:
  callbacks:
    - class_path: FourRoomsMaps
      init_args: {every: 2}
