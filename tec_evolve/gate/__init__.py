"""Start at `gatekeeper`. The seven checks are the modules of their names.

They are `change`, `evidence`, `uptake`, `heldout`, `tradeoff`, `rollback` and `ablation`; the others serve them.
"""
