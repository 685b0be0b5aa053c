# Walk on two legs. Needs the box2d extra.
seed_everything: 0
model:
  class_path: TD3
  init_args:
    hidden: [256, 256]  # narrower ones settle on a slower gait
    lr: {start: 5.0e-4, end: 1.0e-4}
    batch_size: 128
    gamma: 0.98
    tau: 0.01
    buffer_size: 200_000
    warmup_steps: 10_000
    exploration_noise: {start: 0.25, end: 0.1}
    n_step: 3
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    noise_color: 0  # the other settings go with white noise
data:
  env: BipedalWalker-v3
  max_episode_steps: 400  # or a walker that has sunk to the ground fills replay. Test with --data.max_episode_steps 1600
  steps: 400_000
  eval_every: 25_000
  eval_episodes: 16
best_by: evaluation
