"""What the pages and the command line share: charts, controls, caches and background jobs."""
