"""Our defaults against Stable-Baselines3's, on small tasks that no config was tuned on."""
