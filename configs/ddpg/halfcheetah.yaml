# Run in MuJoCo, on a small budget. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: DDPG
  init_args:
    hidden: [128, 128]
    lr: 1.0e-3
    batch_size: 128
    gamma: 0.98
    tau: 0.01
    warmup_steps: 5000
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    noise_color: 0  # the other settings go with white noise
data:
  env: HalfCheetah-v5
  steps: 100_000
  eval_every: 10_000
  eval_episodes: 3
best_by: evaluation
