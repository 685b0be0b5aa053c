# A memory takes the place of a cart-pole's velocities, which only the teacher reads.
model:
  class_path: DAgger
  init_args:
    teacher: benchmarks.scores.teacher:steer
    hidden: [64]
    recurrent: 16
    recurrent_steps: 8
    updates: 15
    lr: {start: 1.0e-2, end: 0.0}
data:
  env: InvertedPendulum-v5
  wrappers:
    - HideEntries: {entries: [2, 3], privileged: true}
  steps: 4000
  eval_every: 1000
  eval_episodes: 2
