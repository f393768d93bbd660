"""What the pages and the command line share: charts, controls, caches and background jobs."""

import os

# Read once, when torch loads. By default its helper threads spin for 10 ms after an operation, on a
# core that a page or the browser needs. A thirtieth of that still bridges the gaps within a step.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
