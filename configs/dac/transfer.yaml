# DeepMind Control's cheetah runs forwards, and then backwards: four options. Needs the dmc extra.
seed_everything: 0
model:
  class_path: DAC
  init_args:
    rollout_steps: 250
    batch_size: 250
    passes: 10  # as PPO makes
    lr: 1.0e-3
    activation: relu
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
data:
  env: lightning_rl/CheetahTransfer-v0
  env_kwargs: {switch_after: 160}  # episodes, which is half of the run
  wrappers:
    - RepeatAction: {num_repeats: 2}
  steps: 160_000
  num_envs: 8
  eval_every: 160_000
  eval_episodes: 8
