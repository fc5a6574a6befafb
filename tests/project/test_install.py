"""The product must run as users install it, away from this checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.demo import check_story

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as a repository of its own."""
    copy = tmp_path_factory.mktemp("source") / "trimtab"
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests", "target")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=junk)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
        run(*git, *step, cwd=copy)
    return copy


def install(requirement, home, borrow=True):
    """Into a new environment, which borrows only the dependencies of this one."""
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    if borrow:
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    run(*pip, "install", "--no-deps", "--ignore-installed", requirement, cwd=home)
    return site


def test_the_wheel_holds_every_file_and_runs_the_demo(repository, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    source = repository / "src"
    assert packed == {
        Path(folder, name).relative_to(source).as_posix()
        for folder, _, names in os.walk(source / "trimtab", followlinks=True)
        for name in names
    }
    install(wheel, tmp_path / "env")
    check_story(run(tmp_path / "env/bin/trimtab", "demo", cwd=tmp_path), tmp_path)


def test_a_git_install_has_the_mapped_folders_and_kafkas_pom(repository, tmp_path):
    site = install(f"git+{repository.as_uri()}", tmp_path / "env")
    assert (site / "trimtab/streams/kafka/pom.xml").exists()
    where = "import trimtab.demo.stage as stage; print(stage.__file__)"  # it imports all three
    assert run(tmp_path / "env/bin/python", "-c", where, cwd=tmp_path).startswith(str(site))


AGENT = """
import sys
from trimtab import *

with connect(sys.argv[1], "light", knobs={"examples": 3}) as tab:
    with tab.turn(attributes={"tenant": "t3"}) as turn:
        turn.score(0.9)
    assert tab.ready(60) and tab.flush(60)
    print(tab.stats.sent)
for program in "from trimtab import Engine", "import trimtab.client.guard", "connect(sys.argv[2])":
    try:
        exec(program)
    except ImportError as error:
        print(error)
"""


def lend_requirements(distribution, site):
    """Link in what it declares that it needs with no extra, and so on down. Gives those."""
    lent = []
    for needed in map(Requirement, distribution.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found = metadata.distribution(needed.name)
            for top in {path.parts[0] for path in found.files} - {".."}:
                (site / top).symlink_to(found.locate_file(top))
            lent += [found, *lend_requirements(found, site)]
    return lent


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_light_client_works_with_only_what_it_declares(repository, tmp_path, serve, source):
    requirement = f"git+{repository.as_uri()}#subdirectory=deploy/client"
    if source == "wheel":  # by way of the source archive
        project = repository / "deploy/client"
        run(sys.executable, "-m", "build", "--outdir", tmp_path, project, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    site, python = install(requirement, tmp_path / "env", borrow=False), tmp_path / "env/bin/python"
    (client,) = metadata.distributions(name="trimtab-client", path=[str(site)])
    others = lend_requirements(client, site)
    files = [path.locate() for each in (client, *others) for path in each.files]
    assert len(others) <= 3
    assert sum(path.stat().st_size for path in files if path.exists()) <= 15e6
    folders = {path.name for path in (site / "trimtab").iterdir() if path.is_dir()}
    assert folders - {"__pycache__"} == {"client", "core", "wire"}

    url = serve().url
    said = run(python, "-c", AGENT, url, url.replace("http", "kafka"), cwd=tmp_path).splitlines()
    expected = ["2", "needs the full package", "trimtab-client[guard]", "trimtab-client[kafka]"]
    assert all(words in line for words, line in zip(expected, said, strict=True))
    command = subprocess.run([python, "-m", "trimtab"], env=ENVIRONMENT, capture_output=True)
    assert b"needs the full package" in command.stderr
