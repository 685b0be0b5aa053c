# Self-play. The planes are by own and other's stones, so a threat looks the same to both. Needs the openspiel extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    hidden: [256, 256]
    critic_hidden: [256, 64]
    activation: relu
    rollout_steps: 64
    batch_size: 512
    passes: 3
    lr: {start: 1.5e-3, end: 0.0}
    entropy_weight: {start: 0.13, end: 0.06}  # with less, it loses more games to a search
    gamma: 0.99
    gae_lambda: 0.8
    max_grad_norm: 0.5
    normalize_obs: false
    normalize_reward: false
    advantage_memory: 0.0
data:
  class_path: MultiAgentData
  init_args:
    env: openspiel:connect_four(egocentric_obs_tensor=true)
    steps: 5_000_000
    num_envs: 128
    eval_every: 500_000
