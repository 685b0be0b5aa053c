# Self-play. Much entropy keeps odd positions in play, so the greedy policy learns them too. Needs the multiagent extra.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    hidden: [128, 128]
    activation: relu
    rollout_steps: 32
    batch_size: 1024
    passes: 3
    lr: {start: 3.0e-3, end: 0.0}
    entropy_weight: 0.2
    gamma: 1.0
    clip: 0.1
    max_grad_norm: 0.5
    normalize_obs: false
    normalize_reward: false
    advantage_memory: 0.0
data:
  class_path: MultiAgentData
  init_args:
    env: pettingzoo.classic.tictactoe_v3:env
    steps: 1_000_000
    num_envs: 128
    eval_every: 100_000
