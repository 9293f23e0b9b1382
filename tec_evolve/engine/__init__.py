"""Run many attempts: scheduling, the journal and resume."""
