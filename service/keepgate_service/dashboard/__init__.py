"""Server-rendered pages over the functions that the API calls."""
