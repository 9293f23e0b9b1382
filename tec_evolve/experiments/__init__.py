"""Measurements on open tasks that promote nothing."""
