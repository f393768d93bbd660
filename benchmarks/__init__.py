"""Timings and figures for the docs. Run each with `python -m benchmarks.NAME`."""
