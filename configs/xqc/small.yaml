# Few env steps, on one core. For another task, add --data.env Hopper-v5. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: XQC
  init_args:
    hidden: [128, 128]
    critic_hidden: [128, 128]
    lr: {start: 2.0e-3, end: 0.0}
    batch_size: 128
    updates: 100
    tau: 0.02
    n_step: 2
    target_entropy: 0.0
    warmup_steps: 2000
    # The other settings go with these. The defaults are fairer to rare events.
    return_bound: null
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_obs: false
data:
  env: HalfCheetah-v5
  steps: 100_000
  eval_every: 10_000
  eval_episodes: 3
best_by: evaluation
