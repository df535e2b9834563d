"""The HTTP API: thin routes over the actions and the views."""
