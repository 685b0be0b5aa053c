# HalfCheetah with the paper's settings, which we have not trained.
# Give the file as --data.dataset. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: TSRL
  init_args:
    hidden: [512, 512]
    dropout: 0.1
    policy_delay: 2
    max_leeway: null
    tdm_steps: 30_000
    tdm_warmup_steps: 3000
    tdm_hidden: [512, 256, 128]
    tdm_dynamics_hidden: [512, 512, 512]
    tdm_batch_size: 512
    tdm_lr: 3.0e-4
    # Scaled as in the paper. The default suits any units.
    normalize_reward: false
data:
  class_path: OfflineData
  init_args:
    env: lightning_rl/HalfCheetahD4RL-v0
    steps: 1_000_000
    eval_every: 3000
    eval_episodes: 5
