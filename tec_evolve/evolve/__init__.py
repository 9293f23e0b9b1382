"""evolve: diagnose failures, propose changes, race them on select, and send the best to the gate."""
