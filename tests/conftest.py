from pathlib import Path

import pytest

_support = (Path(__file__).parent / "support").glob("[!_]*.py")
pytest_plugins = sorted(f"tests.support.{path.stem}" for path in _support)
pytest.register_assert_rewrite(*pytest_plugins)

SERVERS = {"serve", "spawn", "kafka", "alertmanager", "browser"}  # fixtures that start a process


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVERS & set(item.fixturenames):
            item.add_marker(pytest.mark.servers)
