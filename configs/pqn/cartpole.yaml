# 32 CartPoles as one batched env.
seed_everything: 0
model:
  class_path: PQN
  init_args:
    rollout_steps: 64
    passes: 4
    gae_lambda: 0.95
    epsilon: {start: 1.0, end: 0.2, share: 0.2}
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: CartPole-v1
  vectorized: true
  num_envs: 32
  steps: 200_000
  eval_every: 50_000
best_by: evaluation
