seed_everything: 0
model:
  class_path: lightning_rl.ReBRAC
  init_args:
    hidden:
    - 8
    - 8
    critic_hidden: null
    activation: null
    layer_norm: false
    lr: 0.0003
    gamma: 0.99
    normalize_obs: true
    obs_clip: 100.0
    normalize_reward: true
    scaled_reward_clip: null
    steady_scaling: true
    encoder: auto
    extractor: null
    compile: auto
    critic_lr: null
    critic_weight_decay: 0.0
    tau: 0.005
    target_noise: 0.2
    noise_clip: 0.5
    policy_delay: 1
    batch_size: 8
    return_temperature: null
    max_leeway: 0.95
    actor_penalty: 0.1
    critic_penalty: 0.01
    dropout: 0.0
    actor_weight_decay: 0.0
    reward_size: 1.0
    uniform_critic_rows: false
data:
  class_path: lightning_rl.OfflineData
  init_args:
    env: Pendulum-v1
    steps: 100
    env_kwargs: null
    wrappers: []
    max_episode_steps: 30
    action_masks: auto
    privileged: null
    eval_every: 10000
    eval_episodes: 1
    log_info: []
    eval_seed: null
    eval_scenarios: null
    cost_limits: null
    dataset: /tmp/tmps3kijiy1/ReBRAC/log.npz
    columns: null
    csv: null
    action_range: null
    action_choices: null
    strict_reading: true
    subsample: 1.0
    held_out: null
threads: 1
checkpoint_buffer: true
window: 50
trainer:
  accelerator: cpu
video: false
format: 3
