"""Turn records into text for people."""
