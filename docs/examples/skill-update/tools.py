def days_since_delivery(order: int) -> int:
    """How many days ago an order was delivered."""
    return order % 100  # A real tool would ask the shop's database.
