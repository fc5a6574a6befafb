import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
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
    {"cli"},
]
ENGINE_TIERS = [
    {"store"},
    {"monitor"},
    {"seams"},
    {"actions"},
    {path.name for path in (ROOT / "processors").iterdir()} - {"engine"},  # one concern each
    {"engine"},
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


@pytest.fixture(scope="module")
def imports():
    """What each module imports of the product, in functions and under TYPE_CHECKING too."""
    paths = {
        ".".join(("trimtab", name, *path.relative_to(folder).with_suffix("").parts)).removesuffix(
            ".__init__"
        ): path
        for name, folder in FOLDERS.items()
        for path in folder.rglob("*.py")
    }

    def imported(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            return [name if name in paths else node.module for name in inner]
        return []

    return {
        module: {name for node in ast.walk(ast.parse(path.read_text())) for name in imported(node)}
        & paths.keys()
        for module, path in paths.items()
    }


@pytest.mark.parametrize(
    ("package", "tiers"), [("trimtab", TIERS), ("trimtab.processors", ENGINE_TIERS)]
)
def test_imports_point_one_way(imports, package, tiers):
    def rank(module):
        folder = module.removeprefix(f"{package}.").partition(".")[0]
        return next(rank for rank, tier in enumerate(tiers) if folder in tier)

    upward = [
        f"{module} imports {name}"
        for module, names in imports.items()
        for name in names
        if module.startswith(f"{package}.") and name.startswith(f"{package}.")
        if rank(name) > rank(module)
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_circle(imports):
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports)


def test_an_agent_does_not_load_the_heavy_libraries():
    program = "import sys, trimtab; trimtab.connect; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"faust", "numpy", "scipy", "aiohttp"} & set(loaded)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_find_their_headings(page):
    links = re.findall(r"\]\(([\w./]*)#([^)]+)\)", page.read_text())
    assert not [
        f"{path}#{anchor}"
        for path, anchor in links
        if anchor not in anchors_of(page.parent / (path or page.name))
    ]


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert not [page.name for page in pages if f"(docs/{page.name})" not in readme.read_text()]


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
