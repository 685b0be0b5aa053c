# Balance a pole without seeing any velocity.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    recurrent: 64
    recurrent_steps: 16
    hidden: [64]
    rollout_steps: 128
    batch_size: 256
    passes: 4
    lr: {start: 1.0e-3, end: 0.0}
    gamma: 0.98
    gae_lambda: 0.9
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: CartPole-v1
  wrappers: [HideEntries: {entries: [1, 3]}]
  steps: 200_000
  num_envs: 8
  eval_every: 25_000
best_by: evaluation
