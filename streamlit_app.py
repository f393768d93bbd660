"""Grokking Lab. Start it with `make run`, or with `streamlit run streamlit_app.py`."""

from grok_app.ui.app import run_app

run_app()
