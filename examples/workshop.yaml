seed_everything: 0
model:
  class_path: PPO
  init_args:
    recurrent: 32
    recurrent_steps: 30
    hidden: [64]
    lr: {start: 5e-3, end: 0}
    gamma: 0.9
    gae_lambda: 0.7
    initial_log_std: -1.5
    rollout_steps: 30
    batch_size: 480
    passes: 4
    noise_color: 0  # the other settings go with white noise
data:
  class_path: EnvData
  init_args:
    env: workshop:Workshop
    steps: 200_000
    num_envs: 32
    eval_every: 50_000
    log_info: [sum(lateness), sum(energy)]
