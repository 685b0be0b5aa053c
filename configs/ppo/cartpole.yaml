# Balance a pole.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 32
    batch_size: 256
    passes: 20
    lr: {start: 1.0e-3, end: 0.0}
    clip: {start: 0.2, end: 0.0}
    gamma: 0.98
    gae_lambda: 0.8
    normalize_obs: false
    normalize_reward: false
data:
  env: CartPole-v1
  steps: 100_000
  num_envs: 8
best_by: evaluation
