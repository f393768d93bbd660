"""The optimizer, the training loop, sweeps, and the recorder for a user's own loop."""
