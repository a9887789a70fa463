"""Takes steps such as real=PATH, serial:global=PATH and start, then sums in every library."""

import ctypes
import os
import sys

MODES = {"": os.RTLD_NOW, "global": os.RTLD_NOW | os.RTLD_GLOBAL, "lazy": os.RTLD_LAZY}
dlopen = ctypes.CDLL(None).dlopen  # CDLL itself never binds lazily.
dlopen.restype = ctypes.c_void_p


def check(library, ranks):
    assert library.ranks() == ranks
    for way in ("by_call", "by_jump", "as_fortran", "by_pointer"):
        if hasattr(library, way):
            total = ctypes.c_float()
            assert library[way](ctypes.byref(ctypes.c_float(1)), ctypes.byref(total)) == 0
            assert total.value == ranks, f"{way} gave {total.value} on {ranks} ranks"


libraries = {}
for step in sys.argv[1:]:
    what, _, path = step.partition("=")
    name, _, mode = what.partition(":")
    if name == "start":
        assert libraries["real"].start() == 0
    elif name == "check":
        check(libraries["serial"], 1)
    elif name == "find":
        assert libraries["real"].MPI_Allreduce
    else:
        libraries[name] = ctypes.CDLL(path, handle=dlopen(path.encode(), MODES[mode]))

for name, library in libraries.items():
    check(library, 2 if name == "real" else 1)
assert libraries["real"].stop() == 0
