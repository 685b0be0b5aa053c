"""The parts of tsrl_ablation.py."""
