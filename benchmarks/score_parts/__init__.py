"""What the benchmarks of learning share: scores.py, offline.py, multi_norm.py and moved_goal.py."""
