"""Rendering of a summary as an HTML page."""
