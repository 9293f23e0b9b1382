"""The gatekeeper, and one module for each of its seven checks."""
