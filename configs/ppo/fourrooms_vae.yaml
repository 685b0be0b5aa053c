# Cross Four Rooms from frames, through the frozen VAE that vae/fourrooms trains in runs/vae.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    encoder: {name: vae, path: runs/vae}
    rollout_steps: 32
    batch_size: 128
    passes: 4
    lr: 1.0e-3
    gamma: 0.95
    gae_lambda: 0.8
    entropy_weight: 0.05
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: lightning_rl/FourRooms-v0
  env_kwargs: {move_after: null, cell_pixels: 1}
  wrappers: [RenderedObservation]
  max_episode_steps: 50  # so that the return, 1 on arrival, tells a quick policy from a slow one
  steps: 60_000
  num_envs: 16
  eval_every: 20_000
  eval_episodes: 30
best_by: evaluation
