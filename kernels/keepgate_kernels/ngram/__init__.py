"""The n-gram trainer: Kneser-Ney, alone or mixed with what a document has said so far."""
