seed_everything: 0
model:
  class_path: lightning_rl.PPO
  init_args:
    recurrent: null
    recurrent_steps: 32
    recurrent_reward: false
    symmetry: null
    adaptive_kl: null
    critic_warmup: 600
    hidden:
    - 8
    - 8
    critic_hidden: null
    activation: tanh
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
    rollout_steps: 10
    batch_size: 8
    passes: 2
    gae_lambda: 0.95
    advantage_memory: 0.95
    noise_color: 0.5
    clip: 0.2
    entropy_weight: 0.1
    value_weight: 0.5
    max_grad_norm: null
    target_kl: null
    initial_log_std: 0.0
data:
  class_path: lightning_rl.MultiAgentData
  init_args:
    env: openspiel:kuhn_poker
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
    action_limit: null
    subprocesses: false
    eval_env: null
    eval_env_kwargs: null
    keep_info: false
    teams: null
    agent_ids: true
    sum_rewards: false
    global_state: auto
    opponents:
    - past
    - random
    eval_opponents: null
threads: 1
checkpoint_buffer: true
window: 50
trainer:
  accelerator: cpu
video: false
format: 3
