"""A program that asks whether NCCL or MPI is there gets the answer that it would get alone."""

import signal
import subprocess

import pytest


@pytest.fixture(scope="module")
def files(compile_to):
    mpi = compile_to("probed/libmpiseq.so", "serial/mpi.c", "-shared")
    nccl = compile_to("probed/libnccl.so.2", "tiny_nccl.c", "-shared", "-DCOPY=1")
    both = ("-ldl", "-Wl,--no-as-needed", mpi, nccl)
    return {
        "mpi": mpi,
        "nccl": nccl,
        "bare": compile_to("probed/bare", "prober.c", "-ldl"),
        "profiled": compile_to("probed/profiled", "prober.c", "-ldl", "-pg", "-rdynamic"),
        "linked": compile_to("probed/linked", "prober.c", *both),
        "bare_library": compile_to("probed/bare.so", "prober.c", "-shared", "-ldl"),
        "linked_library": compile_to("probed/linked.so", "prober.c", "-shared", *both),
    }


@pytest.mark.parametrize(
    "command",
    [
        "{bare}",
        "{linked}",
        "{profiled} {bare_library}",
        "{bare} {mpi} {nccl} {bare_library}",
        "{bare} +{mpi} +{nccl} {bare_library}",
        "{bare} {linked_library}",
    ],
)
def test_the_answers_do_not_change(run, launcher, files, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A profiled program writes gmon.out.
    words = [word.format(**files) for word in command.split()]
    done = run(launcher, *words)
    assert (done.stdout, done.stderr) == (run(*words).stdout, "")


@pytest.mark.parametrize(("name", "status"), [("MPI_Init", -signal.SIGABRT), ("ncclGroupStart", 0)])
def test_a_call_to_an_absent_library_fails(launcher, compile_to, name, status):
    source = f"int {name}() __attribute__((weak));\nint main(void) {{ return !{name}(0, 0); }}"
    program = compile_to(f"calls_{name}", source, "-Wl,-z,dynamic-undefined-weak")
    done = subprocess.run((launcher, program), capture_output=True, text=True)
    assert "loaded" in done.stderr and done.returncode == status
