seed_everything: 0
model:
  class_path: lightning_rl.CQL
  init_args:
    hidden:
    - 8
    - 8
    activation: null
    layer_norm: false
    lr: 0.001
    gamma: 0.99
    normalize_obs: true
    normalize_reward: true
    encoder: auto
    extractor: null
    compile: auto
    double_q: true
    duelling: false
    max_grad_norm: 10.0
    batch_size: 8
    return_temperature: null
    alpha: 0.2
    target_every: 30
data:
  class_path: lightning_rl.OfflineData
  init_args:
    env: CartPole-v1
    steps: 100
    env_kwargs: null
    wrappers: []
    max_episode_steps: 30
    eval_every: 10000
    eval_episodes: 1
    log_info: []
    eval_seed: null
    eval_scenarios: null
    dataset: /tmp/tmpe8f1wwp8/CQL/log.npz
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
