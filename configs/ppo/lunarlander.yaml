# Land between the flags. Needs the box2d extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 256
    batch_size: 256
    passes: 10
    lr: {start: 1.5e-3, end: 0.0}
    gamma: 0.999
    gae_lambda: 0.97
    entropy_weight: {start: 0.01, end: 0.0}
    max_grad_norm: 0.5
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: LunarLander-v3
  steps: 400_000
  num_envs: 8
  eval_every: 50_000
best_by: evaluation
