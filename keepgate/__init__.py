"""Keepgate: what every role shares."""
