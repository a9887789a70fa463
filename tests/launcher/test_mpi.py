"""Which ways of loading MPI reach the drop-in, and that the others are reported."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

MPICC, MPIRUN = os.environ["TEST_MPICC"], os.environ["TEST_MPIRUN"]
PLAIN = "../mpi_dropin/plain_program.c"
COUNTS = "handled=3 forwarded=1"

pytestmark = pytest.mark.skipif(not shutil.which(MPICC), reason="the build has no MPI")


def on_ranks(count, mpirun=MPIRUN):
    return (
        "bash",
        "-c",
        'source "$0" && start_ranks "$@"',
        os.environ["TEST_RANKS"],
        mpirun,
        str(count),
    )


def expect_served(done, counts, ranks):
    assert done.stderr.count(counts) == ranks and "not served" not in done.stderr, done.stderr


@pytest.fixture(scope="module")
def plain(compile_to):
    return compile_to("plain", PLAIN, compiler=MPICC)


def test_inside_mpirun_and_round_it(run, launcher, plain):
    for command in ((*on_ranks(4), launcher, "--stats"), (launcher, "--stats", *on_ranks(4))):
        done = run(*command, plain)
        assert done.stdout == "sum=0 later=0 max=3 wide=4\n"
        expect_served(done, COUNTS, 4)


def test_it_says_that_the_wire_stays_exact(run, build, launcher, plain):
    preload = ("env", "REDOP_WIRE=int8", f"LD_PRELOAD={build}/lib/libredop-mpi.so")
    for way_in in ((launcher, "--wire", "int8"), preload):
        done = run(*on_ranks(2), *way_in, plain)
        assert done.stderr.count("REDOP_WIRE has no effect on MPI") == 2


@pytest.mark.parametrize("dropin_is_first", [False, True])
def test_a_program_that_links_the_dropin_itself(run, build, launcher, compile_to, dropin_is_first):
    libraries = [build / "lib" / "libredop-mpi.so", os.environ["TEST_MPI_LIBRARY"]]
    order = libraries if dropin_is_first else libraries[::-1]
    options = ("-Wl,--no-as-needed", *order, f"-Wl,-rpath,{build}/lib")
    program = compile_to("with_dropin", PLAIN, *options, compiler=MPICC)
    expect_served(run(*on_ranks(2), launcher, "--stats", program), COUNTS, 2)


PROFILER = """
#include <mpi.h>
#include <stdio.h>
int MPI_Reduce(const void *a, void *b, int n, MPI_Datatype t, MPI_Op o, int r, MPI_Comm c) {
    fputs("profiled\\n", stderr);
    return PMPI_Reduce(a, b, n, t, o, r, c);
}
"""


def test_a_profiler_sees_the_calls_first(run, launcher, compile_to, plain):
    profiler = compile_to("profiler.so", PROFILER, "-shared", compiler=MPICC)
    done = run(*on_ranks(2), "env", f"LD_PRELOAD={profiler}", launcher, "--stats", plain)
    expect_served(done, COUNTS, 2)
    assert done.stderr.count("profiled") == 2


OPENS_MPI = """
#include <dlfcn.h>
#include <mpi.h>
#define FIND(name) ((__typeof__(name) *)dlsym(mpi, #name))
int main(int argc, char **argv) {
    void *mpi = dlopen(argv[1], RTLD_NOW);
    float value = 1;
    FIND(MPI_Init)(&argc, &argv);
    FIND(MPI_Allreduce)(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return FIND(MPI_Finalize)() || value != 2;
}
"""


def test_looked_up_by_handle(run, launcher, compile_to):
    program = compile_to("opens_mpi", OPENS_MPI, "-ldl", compiler=MPICC)
    done = run(*on_ranks(2), launcher, "--stats", program, os.environ["TEST_MPI_LIBRARY"])
    expect_served(done, "handled=1 forwarded=0", 2)


WITH_MPI4PY = """
import array
from mpi4py import MPI
import redop_mpi
values = array.array("f", [MPI.COMM_WORLD.rank])
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, values, MPI.SUM)
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, values, redop_mpi.op("avg"))
assert values[0] == 1
"""


@pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="mpi4py is not installed")
def test_mpi4py(run, build, launcher):
    path = f"{build}/lib:{os.environ.get('PYTHONPATH', '')}"
    done = run(
        *on_ranks(2), launcher, "--stats", sys.executable, "-c", WITH_MPI4PY, PYTHONPATH=path
    )
    expect_served(done, "handled=2 forwarded=0", 2)


def test_a_serial_stand_in_keeps_its_calls(run, launcher, compile_to):
    stubs = compile_to("stubs.so", "int MPI_Init(void *a, void *b) { return 5; }\n", "-shared")
    source = "int MPI_Init(void *, void *);\nint main(void) { return MPI_Init(0, 0); }"
    assert run(launcher, compile_to("serial", source, stubs), status=5).stderr == ""


@pytest.fixture(scope="module")
def solvers(compile_to):
    stub = compile_to("libmpiseq.so", "serial/mpi.c", "-shared")
    options = ("solver.c", "-shared", "-O2")
    serial = (*options, f"-I{Path(__file__).with_name('serial')}")
    lazy = ("-DLAZY", "-Wl,-z,lazy")
    unlinked = compile_to("unlinked.so", *serial, "-DEARLY", "-Wl,-z,now,-z,relro")
    hookless = compile_to("hookless.so", *serial, "-DEARLY", "-nostartfiles", stub)
    root = ("\n", "-shared", "-Wl,--no-as-needed")
    return {
        "host": compile_to("host", "two_solvers.c", "-ldl"),
        "profiled": compile_to("profiled_host", "two_solvers.c", "-ldl", "-pg", "-rdynamic"),
        "real": compile_to("real.so", *options, compiler=MPICC),
        "lazy_real": compile_to("lazy_real.so", *options, *lazy, compiler=MPICC),
        "serial": compile_to("serial.so", *serial, "-DEARLY", stub),
        "quiet": compile_to("quiet.so", *serial, stub),
        "lazy": compile_to("lazy.so", *serial, *lazy, stub),
        "hookless": hookless,
        "stub": stub,
        "above_hookless": compile_to("above_hookless.so", *root, hookless),
        # The solver gets its stub only from the library that loads both.
        "both": compile_to("both.so", *root, unlinked, stub),
    }


# A lazy solver is used before MPI starts, since Open MPI then makes itself global.
@pytest.mark.parametrize(
    "steps",
    [
        "{host} serial={serial} real={real} start",
        "{host} real={real} find serial={both} start",
        "{host} real={real} serial:lazy={lazy} check start",
        "{host} real={real} serial:global={serial} start",
        "{host} real={real} serial={hookless} start",
        "{host} real:lazy={lazy_real} serial={above_hookless} start",
        "{profiled} serial={quiet} real:global={real} start",
        "{profiled} real={lazy_real} serial={serial} start",
    ],
)
def test_a_serial_stub_and_mpi_each_keep_their_callers(
    run, launcher, solvers, steps, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # A profiled program writes gmon.out.
    words = [step.format(**solvers) for step in steps.split()]
    done = run(*on_ranks(2), launcher, "--stats", *words)
    expect_served(done, f"handled={3 if 'lazy_real' in steps else 4} forwarded=0", 2)


def test_a_call_that_may_be_for_either_mpi_fails(launcher, solvers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = (f"real={solvers['real']}", f"serial={solvers['serial']}", "check")
    done = subprocess.run((launcher, solvers["profiled"], *steps), capture_output=True, text=True)
    assert "either of two MPIs" in done.stderr and done.returncode == -signal.SIGABRT


def test_the_loader_behaves_as_it_does_alone(run, launcher, compile_to):
    options = ("-ldl", "-pthread")
    plugin = compile_to("waiting.so", "loading.c", "-shared", "-DPLUGIN", *options, compiler=MPICC)
    program = compile_to("loading", "loading.c", *options, compiler=MPICC)
    expect_served(run(*on_ranks(2), launcher, "--stats", program, plugin), "handled=2", 2)


def test_a_closed_stub_stays_for_those_that_use_it(run, launcher, compile_to, solvers):
    source = "int MPI_Init();\nint start(void) { return MPI_Init(0, 0); }"
    script = """if 1:
        import _ctypes, ctypes, os, sys
        stub, user = ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL), ctypes.CDLL(sys.argv[2])
        _ctypes.dlclose(stub._handle)
        print(user.start())"""
    user = compile_to("stub_user.so", source, "-shared")
    assert run(launcher, sys.executable, "-c", script, solvers["stub"], user).stdout == "0\n"


@pytest.fixture(scope="module")
def mpich():
    is_mpich = b"HYDRA" in subprocess.check_output([MPIRUN, "--version"])
    if is_mpich or not shutil.which("mpicc.mpich"):
        pytest.skip("it needs MPICH beside Open MPI")
    return on_ranks(2, "mpirun.mpich")


def expect_reported(done, reason):
    assert "max=1 wide=2" in done.stdout
    lines = [line for line in done.stderr.splitlines() if line.startswith("redop")]
    assert len(lines) == 2 and all("is not served" in line and reason in line for line in lines)


def test_another_mpi_runs_as_it_did_and_is_reported(run, launcher, compile_to, mpich):
    program = compile_to("other", PLAIN, compiler="mpicc.mpich")
    expect_reported(run(*mpich, launcher, "--stats", program), "built for libmpi")


def test_a_static_link_is_reported(run, launcher, compile_to, mpich):
    libraries = ("-l:libmpich.a", "-l:libhwloc.so.15", "-l:libucp.so.0", "-l:libucs.so.0", "-lm")
    program = compile_to("static_mpi", PLAIN, "-Wl,--as-needed", *libraries, compiler="mpicc.mpich")
    expect_reported(run(*mpich, launcher, "--stats", program), "linked statically")


def test_calls_that_are_bound_past_the_preload_are_reported(run, launcher, compile_to):
    library = compile_to("plain.so", PLAIN, "-shared", compiler=MPICC)
    call = f"import ctypes, os; ctypes.CDLL({str(library)!r}, os.RTLD_DEEPBIND).main(0, None)"
    done = run(*on_ranks(2), launcher, "--stats", sys.executable, "-c", call)
    expect_reported(done, "past the preload")
