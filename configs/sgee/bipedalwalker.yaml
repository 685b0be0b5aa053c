# Walk on two legs, keeping the steps that beat the critic. Needs the box2d extra.
seed_everything: 0
model:
  class_path: SGEE
  init_args:
    hidden: [128, 128]
    lr: {start: 1.0e-3, end: 1.0e-4}
    batch_size: 128
    tau: 0.01
    buffer_size: 200_000
    warmup_steps: 10_000
    exploration_noise: {start: 0.3, end: 0.1}
data:
  env: BipedalWalker-v3
  steps: 400_000
  eval_every: 40_000
  eval_episodes: 4
best_by: evaluation
