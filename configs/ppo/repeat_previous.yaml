# Name the suit of the card that was dealt four steps ago. It needs `pip install popgym`.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    recurrent: 64
    recurrent_steps: 16
    hidden: [64]
    rollout_steps: 64
    batch_size: 512
    passes: 2
    lr: {start: 3.0e-3, end: 0.0}
    gamma: 0.8
    gae_lambda: 0.8
    # The other settings go with these. The defaults are fairer to rare events.
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: popgym:popgym-RepeatPreviousEasy-v0
  steps: 1_000_000
  num_envs: 32
  eval_every: 100_000
best_by: evaluation
