# FlashSAC shrunk for one core. The same settings serve other tasks: add --data.env Hopper-v5. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: FlashSAC
  init_args:
    hidden: [32]
    lr: {start: 2.0e-3, end: 2.0e-4}
    batch_size: 128
    tau: 0.02
    warmup_steps: 2000
    # The other settings go with these. The defaults are fairer to rare events.
    return_bound: signed
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_obs: false
data:
  env: HalfCheetah-v5
  steps: 100_000
  eval_every: 10_000
  eval_episodes: 3
best_by: evaluation
