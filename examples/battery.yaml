seed_everything: 0
model:
  class_path: PPO
  init_args:
    gamma: 1.0  # a day is short, and its last hour counts as much as its first
    lr: {start: 5e-3, end: 0}
    rollout_steps: 48
    batch_size: 256
    passes: 6
data:
  class_path: EnvData
  init_args:
    env: battery:Battery
    steps: 100_000
    num_envs: 32
    log_info: [sum(bill), sum(charged)]
    eval_scenarios: [
      {day: 300}, {day: 301}, {day: 302}, {day: 303}, {day: 304},
      {day: 305}, {day: 306}, {day: 307}, {day: 308}, {day: 309},
    ]
