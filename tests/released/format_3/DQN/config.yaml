seed_everything: 0
model:
  class_path: lightning_rl.DQN
  init_args:
    hindsight: 0
    ends_at_reward: null
    keep_other_rewards: false
    prioritized: 0.0
    priority_correction: 1.0
    recurrent: null
    recurrent_steps: 32
    recurrent_reward: false
    recurrent_burn_in: 8
    recurrent_windows: 16
    critic_warmup: 1000
    hidden:
    - 8
    - 8
    activation: null
    layer_norm: false
    lr: 0.0005
    gamma: 0.99
    normalize_obs: true
    obs_clip: 100.0
    normalize_reward: true
    scaled_reward_clip: null
    steady_scaling: true
    encoder:
      name: cnn
      layers:
      - - 2
        - 3
        - 2
    extractor: null
    compile: auto
    batch_size: 8
    buffer_size: 1000000
    warmup_steps: 20
    warmup_action: uniform
    update_every: 10
    updates: 4
    n_step: 1
    double_q: true
    duelling: false
    use_huber: false
    max_grad_norm: null
    epsilon:
      start: 1.0
      end: 0.05
      share: 0.2
    target_every: 30
    tau: 1.0
data:
  class_path: lightning_rl.EnvData
  init_args:
    env: lightning_rl/FourRooms-v0
    steps: 100
    env_kwargs:
      cell_pixels: 1
    wrappers:
    - RenderedObservation
    max_episode_steps: 30
    action_masks: auto
    privileged: null
    eval_every: 10000
    eval_episodes: 1
    log_info: []
    eval_seed: null
    eval_scenarios: null
    cost_limits: null
    num_envs: 1
    vectorized: false
    stagger_episodes: true
    action_limit: null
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
