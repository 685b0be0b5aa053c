# Pong through EnvPool, at the paper's size, for a GPU. Name another game with --data.env. Needs the envpool extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: PQN
  init_args:
    hidden: [512]
    lr: 2.5e-4
    epsilon: {start: 1.0, end: 0.001, share: 0.1}
    normalize_reward: false
    # To stay close to the paper. The defaults are fairer to rare events.
    max_grad_norm: 10.0
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
data:
  env: envpool:Pong-v5
  env_kwargs: {episodic_life: true, reward_clip: true}
  eval_env_kwargs: {}  # whole games, and the game's own score
  num_envs: 128
  steps: 50_000_000
  eval_every: 1_000_000
best_by: evaluation
