"""Runs on disk, and other tools' checkpoints in and out."""
