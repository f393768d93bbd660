"""Runs on disk: reading them, saving them as they train, and other tools' checkpoints."""
