"""The main job from each way of installing, outside the checkout."""

import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from helpers import BIN, ROOT, assert_ran_main_job, python, run

pytestmark = pytest.mark.timeout(1500)
CONSUMER = ROOT / "tests/consumer"
BASE_PYTHON = Path(os.environ["MDSIO_BUILD_ENV"], "bin/python")


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """Options for a process that sees nothing of the checkout."""
    folder = tmp_path_factory.mktemp("outside")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    own = {str(BIN), str(Path(sys.executable).parent)}
    env["PATH"] = os.pathsep.join(p for p in env["PATH"].split(os.pathsep) if p not in own)
    if shutil.which("ccache"):
        # With the flags and relative paths of ./run, the library need not be compiled again.
        env |= {
            "CXX": os.environ.get("CXX", "c++"),
            "TMPDIR": str(folder),
            "CCACHE_BASEDIR": str(folder),
            "SKBUILD_BUILD_DIR": "build",
            "CMAKE_ARGS": "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DMDSIO_WERROR=ON",
        }
    return {"cwd": folder, "env": env, "timeout": 1200}


@pytest.fixture(scope="module")
def repository(outside):
    """The working tree as a commit, so that what is not committed yet is tested too."""
    folder = outside["cwd"] / "repository"
    listed = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for args in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run(git, *args)
    return folder


@pytest.fixture(scope="module")
def dist(outside, repository):
    python("-m", "build", "--outdir", "dist", repository, **outside)
    return outside["cwd"] / "dist"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip_install(source, dist, repository, outside, tmp_path):
    requirement = {
        "wheel": next(dist.glob("*.whl")),
        "sdist": next(dist.glob("*.tar.gz")),
        "git": f"git+file://{repository}",
    }[source]
    options = {**outside, "cwd": tmp_path}
    programs = tmp_path / "env/bin"
    run([BASE_PYTHON, "-m", "venv", "env"], **options)
    run([programs / "pip", "install", "--no-cache-dir", requirement], **options)
    shutil.copy(CONSUMER / "main_job.py", tmp_path)
    assert_ran_main_job(run([programs / "python", "main_job.py"], **options))
    assert "Nothing changed" in run([programs / "mds-merge-index", "all"], **options).stdout
    assert (
        run([programs / "mds", "cat", "all", "--index", "299"], **options).stdout == '{"id": 299}\n'
    )
    run([programs / "mds", "no-such-command"], status=2, **options)


def test_the_packages_have_types_and_the_licence(dist):
    wheel = {Path(name).name for name in zipfile.ZipFile(next(dist.glob("*.whl"))).namelist()}
    assert {"py.typed", "_core.pyi", "_cli.pyi", "LICENSE"} <= wheel
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(".so")]


def test_find_package(outside, tmp_path):
    options = {**outside, "cwd": tmp_path}
    run(["cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix"], **options)
    shutil.copytree(CONSUMER, tmp_path / "source")
    run(
        ["cmake", "-S", "source", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix"],
        **options,
    )
    run(["cmake", "--build", "build"], **options)
    assert_ran_main_job(run([tmp_path / "build/main_job"], **options))
    assert (
        "Nothing changed" in run([tmp_path / "prefix/bin/mds-merge-index", "all"], **options).stdout
    )
    run([tmp_path / "prefix/bin/mds", "verify", "all"], **options)
