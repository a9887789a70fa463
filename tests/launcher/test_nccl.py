"""Which ways of loading NCCL reach the drop-in, and that the others are reported."""

import ctypes.util
import sys

import pytest

SERVED = "handled=0 forwarded=1\n"


def library(compile_to, name, copy, soname="libnccl.so.2", calls="-fplt"):
    options = (f"-DCOPY={copy}", calls, f"-Wl,-soname,{soname},-z,now,-z,relro")
    return compile_to(f"{name}/{soname}", "tiny_nccl.c", "-shared", *options)


@pytest.fixture(scope="module")
def first(compile_to):
    return library(compile_to, "first", 11)


@pytest.fixture(scope="module")
def second(compile_to):
    return library(compile_to, "second", 22)


@pytest.fixture(scope="module")
def opener(compile_to):
    return compile_to("opener", "nccl_user.c", "-ldl")


def expect_served(done, copy):
    assert done.stdout == f"{copy} {copy}\n"
    assert done.stderr.endswith(SERVED) and "is not served" not in done.stderr


def test_linked(run, launcher, compile_to, first, second):
    program = compile_to("linked", "nccl_user.c", "-DLINKED", first, "-ldl")
    expect_served(run(launcher, "--stats", program, LD_LIBRARY_PATH=first.parent), 11)
    expect_served(run(launcher, "--stats", program, LD_PRELOAD=second), 22)


def test_opened_by_path(run, launcher, opener, first, second):
    expect_served(run(launcher, "--stats", opener, second, LD_LIBRARY_PATH=first.parent), 22)


def test_opened_by_name_along_the_programs_own_path(run, launcher, compile_to, second):
    options = ("-ldl", f"-Wl,--disable-new-dtags,-rpath,{second.parent}")
    program = compile_to("opener_with_path", "nccl_user.c", *options)
    expect_served(run(launcher, "--stats", program, "libnccl.so.2"), 22)


def test_renamed_as_in_a_wheel(run, launcher, compile_to, opener):
    renamed = library(compile_to, "renamed", 33, "libnccl-0a1b.so.2")
    expect_served(run(launcher, "--stats", opener, renamed), 33)


@pytest.mark.parametrize("calls", ["-fplt", "-fno-plt"])  # NVIDIA's builds, and conda-forge's
def test_a_second_copy_keeps_its_calls_and_is_reported(
    run, launcher, compile_to, opener, first, calls
):
    second = library(compile_to, calls, 22, calls=calls)
    done = run(launcher, "--stats", opener, first, second)
    assert done.stdout == "11 11\n22 22\n"
    assert done.stderr.count(f"the NCCL in {second} is not served") == 1
    assert done.stderr.endswith(SERVED)


@pytest.mark.parametrize("whole", [False, True])
def test_a_static_link_is_reported_once(run, launcher, compile_to, whole):
    nccl = compile_to("nccl.o", "tiny_nccl.c", "-c", "-DCOPY=44")
    options = ["-static"] if whole else []
    program = compile_to(f"static_{whole}", "nccl_user.c", "-DLINKED", nccl, "-ldl", *options)
    done = run(launcher, "--stats", program.name, PATH=f"/absent::{program.parent}")
    assert done.stdout == "44 44\n"
    assert len(done.stderr.splitlines()) == 1
    assert "NCCL" in done.stderr and "is not served" in done.stderr and "static" in done.stderr


def test_a_static_bystander_is_not_reported(run, launcher, compile_to):
    program = compile_to("static_bystander", "int main(void) { return 0; }\n", "-static")
    assert run(launcher, program).stderr == ""


BY_CTYPES = """
import ctypes
nccl, version = ctypes.CDLL("libnccl.so.2"), ctypes.c_int()
assert nccl.ncclGetVersion(ctypes.byref(version)) == 0 and version.value > 20000
assert nccl.ncclAllReduce(None, None, ctypes.c_size_t(1), 2, 0, None, None) == 4
"""


@pytest.mark.skipif(not ctypes.util.find_library("nccl"), reason="NCCL is not installed")
def test_the_real_library_through_ctypes(run, launcher):
    assert run(launcher, "--stats", sys.executable, "-c", BY_CTYPES).stderr.endswith(SERVED)
