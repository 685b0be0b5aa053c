# Goes on online from an offline run. Give it as --init_from, its log as --data.dataset, and the env as --data.env.
seed_everything: 0
model:
  class_path: TD3
  init_args:
    batch_size: 128
    lr: 3.0e-4
    critic_lr: 1.0e-3
    gamma: 0.997
    tau: 0.05
    exploration_noise: 0.1
    cloning_penalty: {start: 0.25, end: 0.02}
    noise_color: 0  # the other settings go with white noise
data:
  class_path: EnvData
  init_args:
    steps: 20_000
    eval_every: 2000
    eval_episodes: 5
best_by: evaluation
