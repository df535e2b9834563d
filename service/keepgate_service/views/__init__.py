"""What the API and the dashboard show. Nothing here writes."""
