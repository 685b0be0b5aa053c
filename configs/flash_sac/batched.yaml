# FlashSAC's published settings for a thousand envs, which want a GPU. Needs the envpool extra.
# These follow published settings. We have not trained them, so they have no score.
seed_everything: 0
model:
  class_path: FlashSAC
  init_args:
    batch_size: 2048
    update_every: 1024
    updates: 2
    n_step: 3
    buffer_size: 10_000_000
    warmup_steps: 100_000
    # To stay close to the paper. The defaults are fairer to rare events.
    return_bound: signed
    # Scaled as in the paper.
    steady_scaling: false
    normalize_obs: false
data:
  env: envpool:HalfCheetah-v5
  num_envs: 1024
  steps: 50_000_000
  eval_every: 2_000_000
best_by: evaluation
