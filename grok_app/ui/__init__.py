"""The parts that Streamlit pages are built from."""
