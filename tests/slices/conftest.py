import pytest

from tests.support.tenants import Tenants


@pytest.fixture(scope="session")
def warm():
    return Tenants().live(8)


@pytest.fixture
def agent(warm):
    return warm.copy()
