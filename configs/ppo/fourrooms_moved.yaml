# Four Rooms with a goal that moves after 1,000 episodes: the flat baseline, with DAC's settings.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    hidden: [64]
    rollout_steps: 128
    batch_size: 512
    passes: 5
    lr: 3.0e-3
    gamma: 0.95
    entropy_weight: 0.01
    # The other settings go with these. The defaults are fairer to rare events.
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
data:
  env: lightning_rl/FourRooms-v0
  steps: 200_000
  num_envs: 16
  eval_every: 100_000
  eval_episodes: 2
