seed_everything: 0
model:
  class_path: lightning_rl.TRPO
  init_args:
    hidden:
    - 8
    - 8
    lr: 0.001
    gamma: 0.99
    normalize_obs: true
    normalize_reward: true
    encoder: auto
    compile: auto
    activation: tanh
    rollout_steps: 10
    batch_size: 8
    passes: 2
    gae_lambda: 0.95
    max_kl: 0.01
    damping: 0.1
    solver_steps: 10
    initial_log_std: 0.0
    shrink: 0.8
    tries: 10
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
