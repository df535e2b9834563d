"""The Keepgate worker."""
