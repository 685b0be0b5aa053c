seed_everything: 0
model:
  class_path: lightning_rl.NPG
  init_args:
    hidden:
    - 8
    - 8
    critic_hidden: null
    activation: tanh
    layer_norm: false
    lr: 0.001
    gamma: 0.99
    normalize_obs: true
    obs_clip: 100.0
    normalize_reward: true
    scaled_reward_clip: null
    steady_scaling: true
    encoder: auto
    extractor: null
    compile: auto
    rollout_steps: 10
    batch_size: 8
    passes: 2
    gae_lambda: 0.95
    advantage_memory: 0.95
    noise_color: 0.0
    max_kl: 0.01
    damping: 0.1
    solver_steps: 10
    initial_log_std: 0.0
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
