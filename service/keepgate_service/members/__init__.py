"""Adding, inviting and revoking members."""
