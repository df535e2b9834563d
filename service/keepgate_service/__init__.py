"""The Keepgate service."""
