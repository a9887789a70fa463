"""redop-run as a command, and what it is to programs that use neither NCCL nor MPI."""

import os
import shutil
import subprocess
import sys

import pytest


def test_the_command_takes_the_launchers_place_with_its_arguments_untouched(launcher):
    words = ["a b", "$HOME", "*", "", "--stats", "'"]
    program = "import os, sys; print(os.getpid(), sys.argv[1:]); sys.exit(7)"
    job = subprocess.Popen([launcher, sys.executable, "-c", program, *words], stdout=-1, text=True)
    assert job.communicate(timeout=60)[0] == f"{job.pid} {words}\n"
    assert job.returncode == 7


def test_flags_become_settings(run, launcher):
    flags = "--wire exact --policy=fast --map max=max_nan --map min=min_nan --stats --log --"
    names = [f"REDOP_{name}" for name in ("WIRE", "POLICY", "MAP", "STATS", "LOG")]
    shown = run(launcher, *flags.split(), "printenv", *names, REDOP_MAP="sum=avg").stdout
    assert shown.split() == ["exact", "fast", "max=max_nan,min=min_nan", "1", "1"]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("", 125, "give a command"),
        ("--policy quick true", 125, "exact|fast|off"),
        ("--map --stats true", 125, "--map needs a value"),
        ("--map foo true", 125, '"foo" has no ='),
        ("--map max=max_nan --map sum=nosuch true", 125, 'unknown op "nosuch"'),
        ("--map sum=./absent.c true", 125, "absent.c"),
        ("--fast true", 125, "--fast"),
        ("no-such-program", 127, "cannot run no-such-program"),
        ("/", 126, "cannot run /"),
    ],
)
def test_bad_input_names_its_cause(run, launcher, words, status, cause):
    assert cause in run(launcher, *words.split(), status=status).stderr


def test_the_variable_may_name_an_op_that_the_program_registers(run, launcher):
    assert run(launcher, "true", REDOP_MAP="sum=registered_later").stderr == ""


def test_a_bystander_loads_nothing_heavy_and_hears_nothing(run, launcher):
    done = run(launcher, "--stats", "--log", "cat", "/proc/self/maps", "/proc/self/status")
    assert "libredop-shim.so" in done.stdout and "Threads:\t1\n" in done.stdout
    assert not any(name in done.stdout for name in ("libnccl", "libcuda", "libmpi", "libredop-mpi"))
    assert done.stderr == ""


# It finds the real function as such libraries do, which works only if dlsym can tell who asks.
WRAPS_PUTS = """
#include <dlfcn.h>
int puts(const char *text) {
    int (*next)(const char *) = dlsym(RTLD_NEXT, "puts");
    return next == puts ? -1 : next("wrapped") + next(text);
}
"""
WRAPS_GETENV = """
#include <stdlib.h>
#include <string.h>
char *getenv(const char *name) { return strcmp(name, "WORD") ? secure_getenv(name) : "given"; }
"""
GREETS = """
#include <stdio.h>
#include <stdlib.h>
int main(void) { return puts(getenv("WORD")) < 0; }
"""


def test_earlier_preloads_still_work(run, launcher, compile_to):
    puts = compile_to("puts.so", WRAPS_PUTS, "-shared")
    getenv = compile_to("getenv.so", WRAPS_GETENV, "-shared")
    program = compile_to("greets", GREETS)
    assert run(launcher, program, LD_PRELOAD=f"{puts} {getenv}").stdout == "wrapped\ngiven\n"


def test_a_sanitized_program_starts(run, launcher, compile_to):
    program = compile_to("sanitized", GREETS, "-fsanitize=address")
    done = run("setarch", "-R", launcher, program, WORD="hello", ASAN_OPTIONS="detect_leaks=0")
    assert (done.stdout, done.stderr) == ("hello\n", "")


@pytest.fixture
def moved(build, tmp_path):
    prefix = tmp_path / "a b:c$LIB"
    shutil.copytree(build / "lib", prefix / "lib", symlinks=True)
    shutil.copytree(build / "bin", prefix / "bin")
    return prefix


def test_it_finds_its_own_libraries_in_any_folder(run, build, moved, tmp_path):
    (tmp_path / "link").symlink_to(moved / "bin" / "redop-run")
    for _ in range(2):
        done = run(
            tmp_path / "link",
            "cat",
            "/proc/self/maps",
            TMPDIR=tmp_path,
            LD_LIBRARY_PATH=build / "lib",
        )
        for library in ("libredop.so", "libredop-nccl.so", "libredop-shim.so"):
            assert f"{moved}/lib/{library}" in done.stdout
        assert f"{build}/lib" not in done.stdout and done.stderr == ""

    (tmp_path / f"redop-run-{os.geteuid()}").chmod(0o777)
    assert "others can write" in run(tmp_path / "link", "true", status=125, TMPDIR=tmp_path).stderr


@pytest.mark.parametrize("site", ["lib/python3.12/site-packages", "lib/python3/dist-packages", "."])
def test_the_wheels_command_keeps_odd_variables(run, compile_to, launcher, tmp_path, site):
    prefix = tmp_path / "an [odd] {one,two}"
    (prefix / "bin").mkdir(parents=True)
    command = prefix / "bin" / "redop-run"
    shutil.copy(compile_to("find_launcher", "../../plugin/python/find_launcher.c"), command)
    assert "cannot find the redop package" in run(command, "true", status=125).stderr

    (prefix / site / "redop").mkdir(parents=True)
    (prefix / site / "redop" / "redop-run").symlink_to(launcher)
    (tmp_path / "link").symlink_to(command)
    done = run(tmp_path / "link", "--log", "printenv", "a.b-c", "REDOP_LOG", **{"a.b-c": "kept"})
    assert done.stdout == "kept\n1\n"


def test_a_missing_library_stops_the_job(run, moved, tmp_path):
    (moved / "lib" / "libredop-shim.so").unlink()
    done = run(moved / "bin" / "redop-run", "true", status=125, TMPDIR=tmp_path)
    assert "libredop-shim.so" in done.stderr
