"""The discrete trainer: integer moves, committed only on a strict gain."""
