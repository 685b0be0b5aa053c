# Reach a target from camera frames, through the frozen VAE that vae/reacher trains in runs/vae. Needs the dmc extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    encoder: {name: vae, path: runs/vae}
    hidden: [128, 128]
    activation: relu
    rollout_steps: 128
    batch_size: 256
    passes: 5
    lr: {start: 2.0e-3, end: 0.0}
    gamma: 0.9
    gae_lambda: 0.8
    initial_log_std: -0.3
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
    noise_color: 0  # the other settings go with white noise
data:
  env: dm_control/reacher-easy-v0
  env_kwargs: {plain_frames: true, render_kwargs: {height: 32, width: 32}}
  wrappers:
    - RepeatAction: {num_repeats: 5}  # first, so that only every fifth step is drawn
    - RenderedObservation
  max_episode_steps: 20  # a tenth of the task's own episode, so that the agent meets more targets
  steps: 100_000
  num_envs: 16
  eval_every: 100_000
  eval_episodes: 5
