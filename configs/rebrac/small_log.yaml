# For a log of about 10,000 rows. Give it as --data.dataset, and an env, if any, as --data.env.
seed_everything: 0
model:
  class_path: ReBRAC
  init_args:
    hidden: [128, 128]
    critic_hidden: [64, 64]
    dropout: 0.1
    batch_size: 128
    lr: {start: 3.0e-3, end: 0.0}
    critic_lr: {start: 2.0e-3, end: 0.0}
    return_temperature: 0.3
    actor_penalty: 0.25
    critic_penalty: 0.0
    # A long horizon, and targets that move fast enough to cover it in a short run.
    gamma: 0.997
    tau: 0.2
    normalize_reward: true
    reward_size: 0.03
data:
  class_path: OfflineData
  init_args:
    steps: 6000
    eval_every: 2000
    eval_episodes: 5
