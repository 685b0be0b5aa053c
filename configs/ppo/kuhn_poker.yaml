# Self-play, which would circle the equilibrium without the entropy bonus and the falling rate. Needs the openspiel extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    hidden: [64, 64]
    activation: relu
    rollout_steps: 8
    batch_size: 256
    passes: 2
    lr: {start: 1.0e-2, end: 0.0}
    entropy_weight: {start: 0.25, end: 0.15}
    gamma: 1.0
    clip: 0.1
    normalize_obs: false
    normalize_reward: false
    advantage_memory: 0.0
data:
  class_path: MultiAgentData
  init_args:
    env: openspiel:kuhn_poker
    steps: 300_000
    num_envs: 64
    eval_every: 50_000
