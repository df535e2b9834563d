"""Knowing data by its content: which rows of one split another split also holds."""
