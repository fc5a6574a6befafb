"""`trimtab-client` ships `client`, `wire` and `core`, and declares all that the client imports."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src"
LIGHT, FULL = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT / "deploy/client", ROOT)
)
EXTRAS = LIGHT["optional-dependencies"]
# What may be imported with a requirement, where that is not just its own name.
PROVIDES = {
    "jsonschema": {"jsonschema", "referencing"},
    "kafka-python": {"kafka"},
    "langchain": {"langchain", "langchain_core", "langgraph"},
    "opentelemetry-sdk": {"opentelemetry"},
    "pydantic-ai-slim": {"pydantic_ai"},
}
# The client's modules that need an extra, by how their names begin. All others need none.
NEEDS = {
    "trimtab.client.kafka": "kafka",
    "trimtab.client.guard": "guard",
    "trimtab.client.adapters.shared": "guard",
    **{f"trimtab.client.adapters.{extra.replace('-', '_')}": extra for extra in EXTRAS},
}


def path_of(module):
    stem = SOURCE.joinpath(*module.split("."))
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.exists()), None)


def extra_of(module):
    return next((extra for start, extra in NEEDS.items() if module.startswith(start)), None)


def imports_of(node):
    """In functions too, apart from a block that names the extra which it needs."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    elif not (isinstance(node, ast.With) and "needs_extra" in ast.unparse(node.items[0])):
        for child in ast.iter_child_nodes(node):
            yield from imports_of(child)


def reached_from(modules):
    """Each name that they import, however indirectly, and a module that imports it."""
    found, waiting = dict.fromkeys(modules), list(modules)
    while waiting:
        path = path_of(module := waiting.pop())
        package = [module.rpartition(".")[0]] if module.count(".") > 1 else []
        for name in [*imports_of(ast.parse(path.read_text())), *package] if path else ():
            if name not in found:
                found[name] = module
                waiting.append(name)
    return found


def provided_by(requirements):
    for requirement in requirements:
        name, extra = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups()
        yield from provided_by(EXTRAS[extra]) if extra else PROVIDES.get(name, {name})


@pytest.mark.parametrize("extra", [None, *EXTRAS])
def test_the_client_imports_only_what_its_distribution_brings(extra):
    paths = (SOURCE / "trimtab/client").rglob("*.py")
    modules = [".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in paths]
    reached = reached_from([module for module in modules if extra_of(module) == extra])
    brought = provided_by(LIGHT["dependencies"] + EXTRAS.get(extra, []))
    allowed = {*sys.stdlib_module_names, *brought, "trimtab.client", "trimtab.core", "trimtab.wire"}
    lacking = {
        name: importer
        for name, importer in reached.items()
        if allowed.isdisjoint({name.split(".")[0], ".".join(name.split(".")[:2])})
    }
    assert reached
    assert not lacking


def test_both_distributions_have_one_version_and_ask_for_the_same_ranges():
    light = {*LIGHT["dependencies"], *(each for extra in EXTRAS.values() for each in extra)}
    full = {*FULL["dependencies"], *FULL["optional-dependencies"]["dev"]}
    assert light - full == {"trimtab-client[guard]"}
    assert all(LIGHT[key] == FULL[key] for key in ("version", "requires-python", "license"))
