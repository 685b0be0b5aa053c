# Pong from the screen, with the Nature CNN. Name another game with --data.env. Needs the atari extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: DQN
  init_args:
    encoder: cnn
    hidden: [512]
    lr: 1.0e-4
    batch_size: 32
    buffer_size: 100_000
    warmup_steps: 20_000
    update_every: 16
    updates: 4
    target_every: 1000
    epsilon: {start: 1.0, end: 0.01, share: 0.1}
    normalize_reward: true  # in place of clipping, so that logged returns are the game's score
    # To stay close to the paper. The defaults are fairer to rare events.
    scaled_reward_clip: 10.0
    use_huber: true
    max_grad_norm: 10.0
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
  eval_every: 250_000
