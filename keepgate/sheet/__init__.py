"""The sheet format: from the file that a lab writes to the canonical JSON that the owner signs."""
