"""Games: envs whose players take turns, or have opposed aims."""
