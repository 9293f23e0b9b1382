"""The git store, its ledger, and the working copies of capacities."""
