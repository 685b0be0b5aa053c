# Move a robot's gripper to a goal. Needs gymnasium-robotics. With MuJoCo 4.2: --data.env examples.fetch:FetchReach-v4
seed_everything: 0
model:
  class_path: SAC
  init_args:
    hindsight: 4
    hidden: [64, 64]
    gamma: 0.95
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    noise_color: 0  # the other settings go with white noise
data:
  env: gymnasium_robotics:FetchReach-v4
  steps: 20_000
  eval_every: 5000
best_by: evaluation
