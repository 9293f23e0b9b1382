"""What each command does. `api.Lab` is its public face."""
