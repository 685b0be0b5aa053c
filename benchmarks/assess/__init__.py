"""How often the verdicts of `assess` are right, on policies whose true return a simulator gives."""
