"""Findings for people to read: in the terminal, as tables, and as one HTML page."""
