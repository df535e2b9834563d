"""Pods and their places."""
