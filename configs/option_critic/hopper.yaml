# Hop in MuJoCo with four options. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: OptionCritic
  init_args:
    optimizer_kind: adam
    lr: {start: 1.0e-3, end: 0.0}
    epsilon: 0.1
    max_grad_norm: 0.5
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    scaled_reward_clip: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: Hopper-v5
  steps: 1_000_000
  num_envs: 16
  eval_every: 50_000
  eval_episodes: 5
best_by: evaluation
