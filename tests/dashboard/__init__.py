"""A package, so that its shared lab stops when its tests end."""
