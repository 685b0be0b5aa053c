seed_everything: 0
model:
  class_path: lightning_rl.ALHDDPG
  init_args:
    prioritized: 0.0
    priority_correction: 1.0
    critic_warmup: 1000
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
    normalize_reward: false
    scaled_reward_clip: null
    extractor: null
    compile: auto
    batch_size: 8
    buffer_size: 1000000
    warmup_steps: 20
    warmup_action: uniform
    update_every: 10
    updates: 4
    critic_lr: null
    critic_weight_decay: 0.0
    tau: 0.005
    exploration_noise: 0.1
    critic_norm: false
    cloning_penalty: null
    widen_actions: false
    acting_rule: adaptive
    hypothesis_size: 4
    hypothesis_hidden:
    - 8
    hypothesis_every: 10
    local_size: null
    denoising_noise: 0.2
data:
  class_path: lightning_rl.EnvData
  init_args:
    env: Pendulum-v1
    steps: 100
    env_kwargs: null
    wrappers: []
    max_episode_steps: 30
    action_masks: auto
    eval_every: 10000
    eval_episodes: 1
    log_info: []
    eval_seed: null
    eval_scenarios: null
    num_envs: 1
    vectorized: false
    backend_defaults: false
    subprocesses: false
    eval_env: null
    eval_env_kwargs: null
    keep_info: false
    dataset: null
    dataset_share: 0.5
    columns: null
    csv: null
    action_choices: null
    strict_reading: true
threads: 1
checkpoint_buffer: true
window: 50
trainer:
  accelerator: cpu
video: false
format: 3
