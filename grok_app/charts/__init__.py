"""Altair charts of `grok_core`'s results. Nothing here imports Streamlit."""
