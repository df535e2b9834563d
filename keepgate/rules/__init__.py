"""The rule language, and the verdict that a sheet's rules give its results."""
