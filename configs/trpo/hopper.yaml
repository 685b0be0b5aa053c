# Hop in MuJoCo. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: TRPO
  init_args:
    rollout_steps: 512
    batch_size: 256
    gamma: 0.995
    gae_lambda: 0.97
    initial_log_std: -0.5
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: Hopper-v5
  steps: 1_000_000
  num_envs: 8
  eval_every: 50_000
  eval_episodes: 5
best_by: evaluation
