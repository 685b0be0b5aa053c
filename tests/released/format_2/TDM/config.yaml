seed_everything: 0
model:
  class_path: lightning_rl.TDM
  init_args:
    hidden:
    - 8
    - 8
    lr: 0.0003
    normalize_obs: true
    compile: auto
    batch_size: 8
    dynamics_hidden:
    - 8
    warmup_steps: 20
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
    dataset: /tmp/tmpl62g_glh/TDM/log.npz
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
