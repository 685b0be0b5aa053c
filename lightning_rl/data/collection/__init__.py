"""Stepping the training envs with a policy."""
