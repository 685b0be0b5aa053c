# Self-play, with an entropy bonus that fades as the policy nears an equilibrium. Needs the openspiel extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    hidden: [64, 64]
    activation: relu
    rollout_steps: 32
    batch_size: 1024
    passes: 4
    lr: {start: 2.0e-3, end: 0.0}
    entropy_weight: {start: 0.25, end: 0.1}
    gamma: 1.0
    clip: 0.1
    max_grad_norm: 0.5
    normalize_obs: false
    normalize_reward: false
    advantage_memory: 0.0
data:
  class_path: MultiAgentData
  init_args:
    env: openspiel:leduc_poker
    steps: 1_000_000
    num_envs: 128
    eval_every: 200_000
