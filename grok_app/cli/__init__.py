"""The `grokking-lab` command."""
