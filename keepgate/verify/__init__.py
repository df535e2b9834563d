"""The offline check of an exported ledger."""
