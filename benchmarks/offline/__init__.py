"""Learning from a log: subsets of D4RL, a noisy log of CartPole, and fine-tuning."""
