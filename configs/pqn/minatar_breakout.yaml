# MinAtar's Breakout with all six actions, sized for one core. Needs the minatar extra.
# The paper has 16 channels, 128 envs, two passes and a rate of 5e-4, for 10 million steps.
seed_everything: 0
model:
  class_path: PQN
  init_args:
    encoder: {name: grid, channels: 8}
    hidden: [128]
    passes: 1
    lr: {start: 1.0e-3, end: 0.0}
    normalize_reward: false
    # The other settings go with these. The defaults are fairer to rare events.
    max_grad_norm: 10.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: MinAtar/Breakout-v0
  num_envs: 64
  steps: 5_000_000
  eval_every: 1_000_000
  eval_episodes: 20
best_by: evaluation
