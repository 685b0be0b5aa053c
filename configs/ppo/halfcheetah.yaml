# Run in MuJoCo. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 256
    batch_size: 64
    lr: {start: 3.0e-4, end: 0.0}
    gamma: 0.98
    gae_lambda: 0.92
    initial_log_std: -1.0  # wider noise tends to settle on running upside down
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
    noise_color: 0  # the other settings go with white noise
data:
  env: HalfCheetah-v5
  steps: 1_000_000
  num_envs: 8
  eval_every: 50_000
  eval_episodes: 5
best_by: evaluation
