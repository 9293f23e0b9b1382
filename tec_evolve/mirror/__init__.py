"""A mirror of the lab in MLflow. It is written after the ledger, can be rebuilt, and decides nothing."""
