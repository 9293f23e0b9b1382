"""What each command does. `tec_evolve.Lab` is its public face."""
