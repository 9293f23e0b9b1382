import pytest


@pytest.fixture
def small(tec):
    return tec.start(heldout=30, train=4, select=0)
