"""pip installs the package, from a wheel and from a git URL, into an empty environment.

Both pack the build that is there, with hollow kernels. TEST_FULL_INSTALL=1 does as a user would
instead: it fetches the build backend and compiles everything, twice.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import redop

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TEST_BUILD"])
HAS_MPI = (BUILD / "lib" / "libredop-mpi.so").exists()
CLEAN = {key: os.environ[key] for key in os.environ.keys() - {"PYTHONPATH", "LD_LIBRARY_PATH"}}

PROGRAM = """
import array, importlib.metadata, importlib.util, pathlib, sys, redop
assert importlib.util.find_spec("torch") is None
assert importlib.metadata.version("redop") == redop.__version__
package = pathlib.Path(redop.__file__).resolve().parent
assert package.is_relative_to(pathlib.Path(sys.prefix).resolve())
assert (package / "py.typed").exists()
assert str(package / "libredop.so.0") in open("/proc/self/maps").read()
out = array.array("b", [0])
redop.fold_host([array.array("b", [100])] * 3, "avg", out=out)
print(redop.__version__, out[0])
"""


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setitem(CLEAN, "TMPDIR", str(tmp_path))


def run(*command, cwd=None, env=CLEAN, stderr=None):
    return subprocess.check_output(command, cwd=cwd, env=env, stderr=stderr, text=True)


def pip(*arguments, **settings):
    backend = Path(importlib.util.find_spec("scikit_build_core").origin).parents[1]
    with_backend = CLEAN | {"PYTHONPATH": str(backend)} | settings
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, env=with_backend)


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin" / "python"

    def check(self):
        launcher = self.folder / "bin" / "redop-run"
        for before in ([], [launcher]):
            shown = run(*before, self.python, "-c", PROGRAM, cwd=self.folder)
            assert shown == f"{redop.__version__} 100\n"
        # A job inherits nothing from the Python that starts the launcher.
        bare = {"PATH": os.defpath, "TMPDIR": str(self.folder.parent), "LANG": "C"}
        show = ("sh", "-c", "grep SigIgn /proc/self/status; echo $LC_CTYPE")
        assert run(launcher, *show, env=bare) == run(*show, env=bare)
        if HAS_MPI:
            self.check_mpi(launcher)

    def check_mpi(self, launcher):
        program = self.folder / "program"
        run(os.environ["TEST_MPICC"], ROOT / "tests/mpi_dropin/plain_program.c", "-o", program)
        start = ("bash", "-c", 'source "$0" && start_ranks "$@"', ROOT / "scripts/lib/ranks.sh")
        command = (*start, os.environ["TEST_MPIRUN"], "4", launcher, "--stats", program)
        shown = run(*command, cwd=self.folder, stderr=subprocess.STDOUT)
        assert "sum=0 later=0" in shown and shown.count("handled=3 forwarded=1") == 4

        if mpi4py := importlib.util.find_spec("mpi4py"):
            path = CLEAN | {"PYTHONPATH": str(Path(mpi4py.origin).parents[1])}
            run(self.python, "-c", "import redop_mpi; redop_mpi.op('avg')", env=path)


@pytest.fixture
def shortcut():
    if os.environ.get("TEST_FULL_INSTALL"):
        return []
    setting = f"--config-settings=cmake.define.REDOP_PREBUILT={BUILD}"
    return ["--no-index", "--no-build-isolation", setting]


def test_from_a_wheel(tmp_path, shortcut):
    hollow = {"REDOP_NVRTC": str(tmp_path / "nvrtc.so")} if shortcut else {}
    run(
        "cc",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("hollow_nvrtc.c"),
        "-o",
        tmp_path / "nvrtc.so",
    )
    pip("wheel", *shortcut, "--wheel-dir", tmp_path, ROOT / "plugin" / "python", **hollow)
    (wheel,) = tmp_path.glob(f"redop-{redop.__version__}-py3-none-linux_*.whl")
    if hollow:
        folder = zipfile.Path(wheel, "redop/redop-kernels/cuda12/")
        kernels = [file for file in folder.iterdir() if not file.name.startswith(".")]
        assert kernels and all(file.read_bytes().startswith(b"hollow") for file in kernels)
    environment = Environment(tmp_path / "an environment")
    pip("--python", environment.python, "install", "--no-index", wheel)
    environment.check()


def test_from_a_git_url(tmp_path, shortcut):
    repository = tmp_path / "repository"  # of the files as they are now, committed or not
    for folder in ("include", "kernels", "plugin", "scripts"):
        shutil.copytree(ROOT / folder, repository / folder)
    for file in ("CMakeLists.txt", ".gitignore"):
        shutil.copy(ROOT / file, repository)
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost")
    run(*git, "init", "-q")
    run(*git, "add", ".")
    run(*git, "commit", "-q", "--no-gpg-sign", "--no-verify", "-m", "Add everything")

    url = f"git+{repository.as_uri()}#subdirectory=plugin/python"
    environment = Environment(tmp_path / "environment")
    no_compiler = {"REDOP_NVRTC": "/absent"} if shortcut else {}
    pip("--python", environment.python, "install", *shortcut, "--no-cache-dir", url, **no_compiler)
    shutil.rmtree(repository)
    environment.check()
