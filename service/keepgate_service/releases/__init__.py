"""The gate, releases and holds."""
