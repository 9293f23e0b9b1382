"""The git store, its ledger, and the working copies of capacities."""

import os

# Without git, GitPython would fail on import, before anything can say what to install.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
