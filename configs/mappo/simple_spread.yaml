# Three agents cover three landmarks without colliding. Needs the multiagent extra and mpe2.
seed_everything: 0
model:
  class_path: MAPPO
  init_args:
    rollout_steps: 25
    batch_size: 600
    gamma: 0.9
    # The other settings go with these. The defaults are fairer to rare events.
    obs_clip: 10.0
    advantage_memory: 0.0
    max_grad_norm: 10.0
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
