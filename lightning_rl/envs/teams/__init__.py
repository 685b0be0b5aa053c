"""PettingZoo parallel envs, with one policy for each team of agents."""
