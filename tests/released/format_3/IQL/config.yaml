seed_everything: 0
model:
  class_path: lightning_rl.IQL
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
    batch_size: 8
    return_temperature: null
    actor_lr: null
    tau: 0.005
    expectile: 0.7
    beta: 3.0
    max_weight: 100.0
    max_leeway: 0.95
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
    dataset: /tmp/tmps3kijiy1/IQL/log.npz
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
