"""The wheel's scripts. Each replaces this process with the C program of the same name."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these signals and may set LC_CTYPE as it starts. The tool must inherit neither.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    given = dict(entry.split(b"=", 1) for entry in entries if entry.find(b"=") > 0)
    program = Path(__file__).with_name(name)
    os.execve(program, [name, *sys.argv[1:]], given)


def redop_compile() -> NoReturn:
    _become("redop-compile")


def redop_info() -> NoReturn:
    _become("redop-info")
