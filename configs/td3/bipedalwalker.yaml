# Walk on two legs. Needs the box2d extra.
seed_everything: 0
model:
  class_path: TD3
  init_args:
    hidden: [128, 128]
    lr: {start: 1.0e-3, end: 1.0e-4}
    batch_size: 128
    tau: 0.01
    buffer_size: 200_000
    warmup_steps: 10_000
    exploration_noise: {start: 0.3, end: 0.1}
    n_step: 3
data:
  env: BipedalWalker-v3
  max_episode_steps: 400  # or a walker that has sunk to the ground fills replay. Test with --data.max_episode_steps 1600
  steps: 400_000
  eval_every: 25_000
  eval_episodes: 16
best_by: evaluation
