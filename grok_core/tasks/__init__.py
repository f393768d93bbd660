"""A table of answers, its split, its waves and the loss on it."""
