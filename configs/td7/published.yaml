# TD7 at its published size. Needs the mujoco extra.
seed_everything: 0
model: TD7
data:
  env: HalfCheetah-v5
  steps: 1_000_000
  eval_every: 50_000
  eval_episodes: 10
best_by: evaluation
