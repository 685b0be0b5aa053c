"""What a run counts and stores: its progress, its folder and its checkpoints."""
