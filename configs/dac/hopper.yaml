# Hop in MuJoCo with four options. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: DAC
  init_args:
    rollout_steps: 128
    batch_size: 256
    lr: {start: 6.0e-4, end: 0.0}
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    scaled_reward_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: Hopper-v5
  steps: 1_000_000
  num_envs: 16
  eval_every: 50_000
  eval_episodes: 5
best_by: evaluation
