"""Searching for settings with Optuna, and scoring the best on fresh seeds."""
