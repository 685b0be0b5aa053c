# IPPO, with the settings of mappo/simple_spread. Needs the multiagent extra and mpe2.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    rollout_steps: 25
    batch_size: 600
    gamma: 0.9
    lr: 7.0e-4
    entropy_weight: 0.01
    max_grad_norm: 10.0
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  class_path: MultiAgentData
  init_args:
    env: mpe2.simple_spread_v4:parallel_env
    steps: 200_000
    num_envs: 32
    eval_every: 40_000
    eval_episodes: 30
best_by: evaluation
