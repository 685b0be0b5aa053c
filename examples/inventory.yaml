seed_everything: 0
model:
  class_path: PPO
  init_args:
    gamma: 0.9  # an order has done its work within a few months
    gae_lambda: 0.4  # demand is noisy, so lean on the critics
    lr: {start: 4e-3, end: 0}
    entropy_weight: {start: 0, end: 0.03}  # without some noise to the end, it stops learning how to react to the stock
    rollout_steps: 52
    batch_size: 416
    passes: 5
    noise_color: 0  # it was tuned with white noise
data:
  class_path: EnvData
  init_args:
    env: inventory:Inventory
    cost_limits: {lost/demand: 0.05}
    steps: 600_000
    num_envs: 64
    eval_every: 75_000
    eval_episodes: 100
