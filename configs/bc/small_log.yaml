# Cloning the better episodes of a log of about 10,000 rows: the baseline for rebrac/small_log, used in the same way.
seed_everything: 0
model:
  class_path: BC
  init_args:
    hidden: [128, 128]
    dropout: 0.03
    actor_weight_decay: 0.1
    batch_size: 128
    lr: {start: 3.0e-3, end: 0.0}
    return_temperature: 0.05
data:
  class_path: OfflineData
  init_args:
    steps: 5000
    eval_every: 2500
    eval_episodes: 5
