"""The `grokking-lab` command."""

from grok_app.process import shorten_thread_spinning

shorten_thread_spinning()
