# rsl_rl's recipe for legged robots, as mjlab has it for Go1: 10,000 rollouts, which want a GPU. Needs mjlab.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: PPO
  init_args:
    hidden: [512, 256, 128]
    activation: elu
    rollout_steps: 24
    batch_size: 24_576
    passes: 5
    lr: 1.0e-3
    adaptive_kl: 0.01
    entropy_weight: 0.01
    value_weight: 1.0
    # To stay close to rsl_rl. The defaults are fairer to rare events.
    advantage_memory: 0.0
    max_grad_norm: 1.0
    noise_color: 0  # white, as in rsl_rl
data:
  env: mjlab:Mjlab-Velocity-Flat-Unitree-Go1
  num_envs: 4096
  steps: 983_040_000
  eval_every: 49_152_000
best_by: evaluation
