from pathlib import Path

import pytest

_support = (Path(__file__).parent / "support").glob("[!_]*.py")
pytest_plugins = sorted(f"tests.support.{path.stem}" for path in _support)
pytest.register_assert_rewrite(*pytest_plugins)
