"""What visitors share: queues, the run store, caches, limits and the host's resources."""
