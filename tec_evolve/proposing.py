"""The names that a proposer of your own needs."""

from tec_evolve.evolve.brief import Brief, Edit, NoEdit

__all__ = ["Brief", "Edit", "NoEdit"]
