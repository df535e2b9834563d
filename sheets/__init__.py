"""Example sheets."""
