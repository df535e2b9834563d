"""The float hinge trainer, whose export is an ordinary integer model."""
