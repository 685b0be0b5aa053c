# Roll a ball to a goal in a U-shaped maze, and keep it there. Needs gymnasium-robotics.
seed_everything: 0
model:
  class_path: SAC
  init_args:
    hindsight: 4
    hidden: [64, 64]
    lr: 2.0e-3
    gamma: 0.98
    tau: 0.02
    temperature: 0.1
    updates: 25
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    noise_color: 0  # the other settings go with white noise
data:
  env: gymnasium_robotics:PointMaze_UMaze-v3
  steps: 50_000
  eval_every: 10_000
  log_info: [success]
best_by: evaluation
