seed_everything: 0
model:
  class_path: lightning_rl.DAgger
  init_args:
    recurrent: null
    recurrent_steps: 32
    recurrent_burn_in: 8
    recurrent_windows: 16
    hidden:
    - 8
    - 8
    activation: null
    layer_norm: false
    lr:
      start: 0.001
      end: 0.0
    normalize_obs: true
    obs_clip: 100.0
    steady_scaling: true
    encoder: auto
    extractor: null
    compile: auto
    batch_size: 8
    buffer_size: 1000000
    warmup_steps: 20
    noise_color: 0.0
    update_every: 10
    updates: 4
    teacher: random
    teacher_share:
      start: 1.0
      end: 0.0
      share: 0.2
    exploration_noise: 0.1
data:
  class_path: lightning_rl.EnvData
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
