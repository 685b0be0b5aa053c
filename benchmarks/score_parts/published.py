"""What other libraries publish for the tasks of the shipped configs. docs/scores.md gives each source's protocol."""

# config: the sources' figures, with their budget where it differs from ours
PUBLISHED = {
    "ppo/hopper": "Zoo 2,410; CleanRL 2,383; Tianshou 2,609",
    "ppo/halfcheetah": "Zoo 5,819; CleanRL 1,443; Tianshou 5,784",
    "ppo/walker2d": "Zoo 3,479; CleanRL 2,288; Tianshou 3,589",
    "trpo/hopper": "Zoo 3,618; Tianshou 2,046",
    "npg/hopper": "Tianshou 1,915",
    "td3/halfcheetah": "ALH's authors 3,690; at 1M: Zoo 9,656, CleanRL 9,583, Tianshou 10,201",
    "ddpg/halfcheetah": "ALH's authors 3,706; at 1M: CleanRL 10,374, Tianshou 11,719",
    "sac/halfcheetah": "At 1M: Zoo 9,535, CleanRL 9,635, Tianshou 12,139",
    "alh/halfcheetah": "ALH's authors 4,435",
    "td3/bipedalwalker": "Zoo 306 at 1M",
    "dqn/lunarlander": "Zoo 154 at 100k",
    "ppo/lunarlander": "Zoo 242 at 1M",
    "ppo/cartpole": "Zoo 500; CleanRL 490 at 500k",
    "dqn/cartpole": "Zoo 500; CleanRL 489 at 500k",
    "trpo/cartpole": "Zoo 500 at 100k",
    "td3/pendulum": "Zoo -152 at 20k",
    "ddpg/pendulum": "Zoo -152 at 20k",
    "sac/pendulum": "Zoo -157 at 20k",
}
