"""This machine: files, child processes, the sandbox and the keys in the environment."""
