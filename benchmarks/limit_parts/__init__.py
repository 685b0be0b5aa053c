"""The envs of benchmarks/limits.py."""
