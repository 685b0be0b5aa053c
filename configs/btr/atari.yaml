# Pong through EnvPool, at the paper's size, for a GPU. Name another game with --data.env. Needs the envpool extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: BTR
  init_args:
    trunk: []
    hidden: [512]
    lr: 1.0e-4
    gamma: 0.997
    batch_size: 256
    buffer_size: 1_048_576
    warmup_steps: 200_000
    update_every: 64
    updates: 1
    target_every: 32_000  # 500 updates
    # To stay close to the paper. The defaults are fairer to rare events.
    priority_correction: 0.2
    use_huber: true
    max_grad_norm: 10.0
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
    normalize_reward: false
data:
  env: envpool:Pong-v5
  env_kwargs: {reward_clip: true, repeat_action_probability: 0.25}
  eval_env_kwargs: {repeat_action_probability: 0.25}  # the game's own score
  num_envs: 64
  steps: 50_000_000
  eval_every: 1_000_000
best_by: evaluation
