"""The product must run as users install it, away from this checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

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


def install(requirement, home):
    """Into a new environment, which borrows only the dependencies of this one."""
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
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
    assert "ScoreDrift" in run(tmp_path / "env/bin/trimtab", "demo", cwd=tmp_path)


def test_a_git_install_has_the_mapped_folders_and_kafkas_pom(repository, tmp_path):
    site = install(f"git+{repository.as_uri()}", tmp_path / "env")
    assert (site / "trimtab/streams/kafka/pom.xml").exists()
    assert "ScoreDrift" in run(tmp_path / "env/bin/trimtab", "demo", cwd=tmp_path)
