"""The task, the one-layer transformer and its loss."""
