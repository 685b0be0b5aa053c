"""Self-play, judged by lost lines of play, by exploitability, or against a search."""
