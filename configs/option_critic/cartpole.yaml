# Balance a pole with two options.
seed_everything: 0
model:
  class_path: OptionCritic
  init_args:
    options: 2
    normalize_obs: false
    normalize_reward: true  # values near 100 saturate the critic's tanh units
    rollout_steps: 64
    optimizer_kind: adam
    lr: {start: 2.0e-3, end: 0.0}
    entropy_weight: 0.0
    # The other settings go with these. The defaults are fairer to rare events.
    max_grad_norm: 5.0
    # Plain scaling. The default suits any units.
    steady_scaling: false
data:
  env: CartPole-v1
  steps: 150_000
  num_envs: 8
  eval_every: 10_000
best_by: evaluation
