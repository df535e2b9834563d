"""One adapter for each kind of trainer. Each turns tasks into batches of updates."""
