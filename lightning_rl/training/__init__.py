"""A run under Lightning: starting, updating, evaluating and resuming."""
