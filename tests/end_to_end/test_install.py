"""Installed outside the checkout, f2wse has all that it needs."""

import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import support

PARTS = ("f2wse", "grammar", "runtime", "setup.cfg", "pyproject.toml", "README.md", "LICENSE")
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture
def clone(tmp_path) -> Path:
    """A git repository of the working tree, so that what is not yet committed is tested too."""
    clone = tmp_path / "clone"
    clone.mkdir()
    for part in (support.ROOT / name for name in PARTS):
        if part.is_dir():
            shutil.copytree(
                part, clone / part.name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(part, clone)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        support.succeed(["git", *command], clone)
    return clone


def install_and_run(requirement: str, clone: Path, folder: Path) -> None:
    home = folder / "venv"
    venv.create(home, symlinks=True)
    support.succeed([*PIP, "--python", home / "bin" / "python", "install", "--no-deps", requirement], folder)
    shutil.rmtree(clone)
    # The dependencies are borrowed. A path in a .pth file does not bring along the editable f2wse there.
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = support.succeed(
        [home / "bin" / "python", "-c", "import f2wse.runtime as r; print(r.__file__)"], folder
    )
    assert Path(where.stdout.strip()).is_relative_to(packages)

    sample = Path(shutil.copy(support.SAMPLES / "jacobi3d.f90", folder))
    done = support.succeed([home / "bin" / "f2wse", "run", sample.name], folder)
    support.assert_same_output(support.gfortran_output([sample], folder), done.stdout)
    support.Run([sample], folder / "wse_out", done.stdout, done.stderr).assert_offloaded(launches=1)


def test_from_a_wheel(clone, tmp_path):
    support.succeed(
        [sys.executable, "-m", "build", "--outdir", tmp_path / "dist"], clone
    )  # by way of the sdist
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    tracked = support.succeed(["git", "ls-files", "f2wse", "grammar", "runtime"], clone).stdout.split()
    wanted = {f"f2wse/{name.removeprefix('f2wse/')}" for name in tracked if (clone / name).is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set(), "setup.cfg must list these"
    install_and_run(str(wheel), clone, tmp_path)


def test_from_a_git_url(clone, tmp_path):
    install_and_run(f"git+{clone.as_uri()}", clone, tmp_path)
