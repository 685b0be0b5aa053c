seed_everything: 0
model:
  class_path: lightning_rl.DQN
  init_args:
    hidden:
    - 8
    - 8
    lr: 0.0005
    gamma: 0.99
    normalize_obs: true
    normalize_reward: false
    encoder:
      name: cnn
      layers:
      - - 2
        - 3
        - 2
    compile: auto
    batch_size: 8
    buffer_size: 1000000
    warmup_steps: 20
    warmup_action: uniform
    update_every: 10
    updates: 4
    n_step: 1
    epsilon:
      start: 1.0
      end: 0.05
      share: 0.2
    target_every: 30
    tau: 1.0
    double_q: true
    duelling: false
    max_grad_norm: 10.0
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
