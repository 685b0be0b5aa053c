# TD7 shrunk for one core and a small budget. Needs the mujoco extra.
seed_everything: 0
model:
  class_path: TD7
  init_args:
    hidden: [128, 128]
    embedding_size: 64
    lr: {start: 1.0e-3, end: 2.0e-4}
    batch_size: 128
    gamma: 0.98
    warmup_steps: 5000
    copy_every: 100
    # The other settings go with these. The defaults are fairer to rare events.
    priority_correction: 0.0
    use_huber: true
    # Plain scaling. The default suits any units.
    steady_scaling: false
    normalize_reward: false
    normalize_obs: false
    noise_color: 0  # the other settings go with white noise
data:
  env: HalfCheetah-v5
  steps: 100_000
  eval_every: 10_000
  eval_episodes: 3
best_by: evaluation
