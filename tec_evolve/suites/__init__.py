"""Task files, splits, the seal, and verifiers."""
