"""Staging and reviewing sheets."""
