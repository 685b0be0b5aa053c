# Run in MuJoCo, on a small budget, keeping the steps that beat the critic. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: SGEE
  init_args:
    hidden: [64, 64]
    batch_size: 128
    gamma: 0.98
    tau: 0.01
    warmup_steps: 5000
    updates: 500
    filter_correction: false  # as in the reference code
data:
  env: HalfCheetah-v5
  steps: 80_000
  eval_every: 20_000
  eval_episodes: 5
