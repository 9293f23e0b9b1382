"""How long work reports on itself."""

from tec_evolve.core.attempt import Spend


class Observer:
    """Hears nothing by default. It is never told a score: a try that looks bad cannot be spotted and abandoned."""

    def stage(self, title: str, attempts: int) -> None:
        """Up to `attempts` attempts follow."""

    def advance(self, spent: Spend) -> None:
        """One more is done. `spent` is the whole command's."""

    def warn(self, message: str) -> None:
        """Something that the user should know before the work goes on."""
