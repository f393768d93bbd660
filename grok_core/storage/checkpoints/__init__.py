"""Checkpoint files from other tools, read without running any code."""
