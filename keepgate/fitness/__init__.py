"""The fitness report: what can be known of a test before anything is trained."""
