# FlashSAC at its published size, which wants a GPU. Also for --data.env Humanoid-v5. Needs the mujoco extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: FlashSAC
  init_args:
    # To stay close to the paper. The defaults are fairer to rare events.
    return_bound: signed
    # Scaled as in the paper. The default suits any units.
    steady_scaling: false
    normalize_obs: false
data:
  env: HalfCheetah-v5
  steps: 1_000_000
  eval_every: 50_000
  eval_episodes: 10
best_by: evaluation
