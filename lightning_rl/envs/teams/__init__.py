"""PettingZoo parallel envs, whose agents share one policy."""
