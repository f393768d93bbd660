"""The parts that Streamlit pages are built from."""

from grok_app.process import shorten_thread_spinning

shorten_thread_spinning()
