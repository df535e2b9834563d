"""Results by row: their files, and the few numbers that rules need of them."""
