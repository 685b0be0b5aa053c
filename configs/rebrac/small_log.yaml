# For a log of about 10,000 rows. Give it as --data.dataset, and an env, if any, as --data.env.
seed_everything: 0
model:
  class_path: ReBRAC
  init_args:
    hidden: [128, 128]
    critic_hidden: [64, 64]
    dropout: 0.03
    actor_weight_decay: 0.1
    batch_size: 256
    lr: {start: 3.0e-3, end: 0.0}
    critic_lr: {start: 2.0e-3, end: 0.0}
    # The actor learns from the best episodes, and the critics from all.
    return_temperature: 0.05
    uniform_critic_rows: true
    actor_penalty: 0.4
    critic_penalty: 0.0
    # A long horizon, and targets that move fast enough to cover it in a short run.
    gamma: 0.997
    tau: 0.2
    reward_size: 0.03
data:
  class_path: OfflineData
  init_args:
    steps: 5000
    eval_every: 2500
    eval_episodes: 5
