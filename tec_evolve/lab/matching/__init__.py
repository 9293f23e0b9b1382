"""match: pick a live capacity for a task."""
