"""Recipes, hand-derived gradients and the training loop."""
