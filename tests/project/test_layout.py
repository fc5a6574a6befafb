import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from trimtab.wire.config.loader import load_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = {
    path.name: path.resolve()
    for path in (ROOT / "src/trimtab").iterdir()
    if (path / "__init__.py").exists()
}
TIERS = [
    {"wire", "core"},
    {"client", "processors", "alerts"},
    {"offline", "console"},
    {"streams"},
    {"demo"},
]


def test_every_subpackage_is_listed_for_the_wheel():
    found = {
        ".".join(("trimtab", name, *path.parent.relative_to(folder).parts))
        for name, folder in FOLDERS.items()
        for path in folder.rglob("*.*")
        if path.suffix != ".pyc"
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["tool"]["setuptools"]["packages"]) == found | {"trimtab"}


def test_imports_point_one_way():
    rank = {name: rank for rank, tier in enumerate([*TIERS, {"cli"}]) for name in tier}
    upward = [
        f"{path.relative_to(ROOT)} imports {node.module}"
        for name, folder in FOLDERS.items()
        for path in folder.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        and (node.module or "").startswith("trimtab.")
        and rank[node.module.split(".")[1]] > rank[name]
    ]
    assert not upward


def test_an_agent_does_not_load_the_heavy_libraries():
    program = "import sys, trimtab; trimtab.connect; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"faust", "numpy", "scipy", "aiohttp"} & set(loaded)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_live_links_and_valid_configs(page, tmp_path):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert not [link for link in links if not (page.parent / link).exists()]
    for block in re.findall(
        r"```yaml\n((?:#[^\n]*\n)*(?:agents|defaults|otlp):.*?)```", text, re.S
    ):
        (tmp_path / "config.yaml").write_text(block)
        load_config(tmp_path / "config.yaml")
