"""What every action stands on: the ledger, members and keys, and finding sheets, datasets and slices."""
