# TD7 at its published size. Needs the mujoco extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: TD7
  init_args:
    # To stay close to the paper. The defaults are fairer to rare events.
    priority_correction: 0.0
    use_huber: true
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    normalize_obs: false
    noise_color: 0  # white, as in the paper
data:
  env: HalfCheetah-v5
  steps: 1_000_000
  eval_every: 50_000
  eval_episodes: 10
best_by: evaluation
