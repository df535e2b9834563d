"""Running a lab: logs, metrics, health, backup and restore."""
