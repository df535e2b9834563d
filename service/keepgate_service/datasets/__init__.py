"""Datasets: building the splits from users' files, and keeping the sealed slices sealed."""
