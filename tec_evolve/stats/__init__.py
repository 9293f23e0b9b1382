"""Pure statistics. Nothing here does I/O."""
