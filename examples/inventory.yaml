seed_everything: 0
model:
  class_path: PPO
  init_args:
    gamma: 0.95  # an order has done its work within a few months
    gae_lambda: 0.6  # demand is noisy, so lean on the critics
    lr: {start: 4e-3, end: 3e-4, share: 0.6}  # at a low rate, the policy settles close to the limit
    entropy_weight: {start: 0, end: 0.025, share: 0.5}  # without noise, it stops learning how to react to the stock
    steady_scaling: false  # the first policies hoard stock, and should not decide how it is scaled
    noise_color: 0  # white noise ends nearer to the limit, at a lower cost
    rollout_steps: 52
    batch_size: 416
    passes: 5
data:
  class_path: EnvData
  init_args:
    env: inventory:Inventory
    cost_limits: {lost/demand: 0.05}
    steps: 700_000
    num_envs: 64
    eval_every: 70_000
    eval_episodes: 100
