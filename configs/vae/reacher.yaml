# Compress frames of DeepMind Control's reacher that `record` wrote to runs/frames, for ppo/reacher_vae.
seed_everything: 0
model:
  class_path: VAE
  init_args:
    hidden: [16, 32, 32]
    latent_size: 32
    batch_size: 32
    lr: {start: 3.0e-3, end: 0.0}
    beta: {start: 0.0, end: 0.1}
data:
  class_path: OfflineData
  init_args:
    dataset: runs/frames
    steps: 4000
    eval_every: 2000
