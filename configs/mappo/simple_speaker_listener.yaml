# A speaker learns to tell a listener which landmark to go to. Needs the multiagent extra and mpe2.
seed_everything: 0
model:
  class_path: MAPPO
  init_args:
    rollout_steps: 25
    batch_size: 400
    passes: 5
    lr: 2e-3
    gamma: 0.9
    # A word shows in the critic's next value. Later rewards would only add noise to its advantage.
    gae_lambda: 0.5
    # It keeps unused words in play. At 0.15, no word gains a meaning.
    entropy_weight: 0.04
data:
  class_path: MultiAgentData
  init_args:
    env: mpe2.simple_speaker_listener_v4:parallel_env
    steps: 400_000
    num_envs: 32
    eval_every: 40_000
    eval_episodes: 30
best_by: evaluation
