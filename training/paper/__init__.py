"""The TextShield paper's experiments, rebuilt on public data."""
