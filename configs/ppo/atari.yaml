# Pong from the screen, with the Nature CNN. Name another game with --data.env. Needs the atari extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    encoder: {name: cnn, features: 512}
    hidden: []
    rollout_steps: 128
    batch_size: 256
    passes: 4
    lr: {start: 2.5e-4, end: 0.0}
    clip: 0.1
    entropy_weight: 0.01
    normalize_reward: true  # in place of clipping, so that logged returns are the game's score
    # To stay close to the paper. The defaults are fairer to rare events.
    scaled_reward_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: ALE/Pong-v5
  env_kwargs: {frameskip: 1}  # AtariPreprocessing skips, so that it can take the maximum of two frames
  wrappers:
    - AtariPreprocessing  # up to 30 no-ops, 4 frames a step, grey, 84 x 84
    - FrameStackObservation: {stack_size: 4}
  max_episode_steps: 27_000
  steps: 10_000_000
  num_envs: 8
  eval_every: 250_000
