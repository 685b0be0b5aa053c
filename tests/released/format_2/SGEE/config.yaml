seed_everything: 0
model:
  class_path: lightning_rl.SGEE
  init_args:
    hidden:
    - 8
    - 8
    lr: 0.001
    gamma: 0.99
    normalize_obs: true
    normalize_reward: false
    encoder: auto
    compile: auto
    batch_size: 8
    buffer_size: 1000000
    warmup_steps: 20
    warmup_action: policy
    update_every: 10
    updates: 4
    critic_lr: null
    critic_weight_decay: 0.0
    tau: 0.005
    exploration_noise: 0.1
    noise_correlation: 0.0
    target_noise: 0.2
    noise_clip: 0.5
    policy_delay: 2
    admission: advantage
    filter_prob: 0.6
data:
  class_path: lightning_rl.EnvData
  init_args:
    env: Pendulum-v1
    steps: 100
    env_kwargs: null
    wrappers: []
    max_episode_steps: 30
    eval_every: 10000
    eval_episodes: 1
    log_info: []
    num_envs: 1
    vectorized: false
    subprocesses: false
    eval_env: null
    eval_env_kwargs: null
threads: 1
checkpoint_buffer: true
window: 50
trainer:
  accelerator: cpu
video: false
