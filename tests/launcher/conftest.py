"""The launcher of a build, and small programs to run under it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@pytest.fixture(scope="session")
def build():
    return Path(os.environ["TEST_BUILD"])


@pytest.fixture(scope="session")
def run():
    def run(*command, status=0, **settings):
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        job = subprocess.Popen(command, env=environment, start_new_session=True, **pipes)
        try:
            output = job.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)  # mpirun then ends its ranks.
            raise
        done = subprocess.CompletedProcess(command, job.returncode, *output)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def launcher(build):
    return build / "bin" / "redop-run"


@pytest.fixture(scope="session")
def compile_to(tmp_path_factory, run):
    """Returns the path of the result. A source is a file's path from here, or C text."""
    folder = tmp_path_factory.mktemp("programs")

    def compile_to(name, source, *options, compiler="cc"):
        result, file = folder / name, HERE / source
        result.parent.mkdir(exist_ok=True)
        if "\n" in source:
            (file := result.with_suffix(".c")).write_text(source)
        includes = (f"-I{ROOT}/plugin", f"-I{ROOT}/include", "-D_GNU_SOURCE")
        run(compiler, "-fPIC", *includes, "-o", result, file, *options)
        return result

    return compile_to
