# mjlab's cart-pole swing-up, with the sizes that mjlab gives rsl_rl: 45 rollouts of 256 envs. Needs mjlab.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    activation: elu
    rollout_steps: 32
    batch_size: 2048
    passes: 5
    lr: 1.0e-3
    adaptive_kl: 0.01
    entropy_weight: 0.01
    normalize_obs: false
    noise_color: 0  # the other settings go with white noise
data:
  env: mjlab:Mjlab-Cartpole-Swingup
  num_envs: 256
  steps: 368_640
  eval_every: 368_640
best_by: evaluation
