"""Showing results: in the terminal, in a notebook and as a page."""
