"""Runs, from a claim to a record and a verdict."""
