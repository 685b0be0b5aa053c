seed_everything: 0
model:
  class_path: lightning_rl.TD3BC
  init_args:
    hidden:
    - 8
    - 8
    lr: 0.0003
    gamma: 0.99
    normalize_obs: true
    normalize_reward: false
    encoder: auto
    compile: auto
    critic_lr: null
    critic_weight_decay: 0.0
    tau: 0.005
    target_noise: 0.2
    noise_clip: 0.5
    policy_delay: 2
    batch_size: 8
    alpha: 2.5
data:
  class_path: lightning_rl.OfflineData
  init_args:
    env: Pendulum-v1
    steps: 100
    env_kwargs: null
    wrappers: []
    max_episode_steps: 30
    eval_every: 10000
    eval_episodes: 1
    log_info: []
    dataset: /tmp/tmpl62g_glh/TD3BC/log.npz
    columns: null
    csv: null
    action_range: null
    action_choices: null
    subsample: 1.0
    held_out: null
threads: 1
checkpoint_buffer: true
window: 50
trainer:
  accelerator: cpu
video: false
