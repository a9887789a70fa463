"""The ctypes declarations agree with the C headers."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

import redop
from redop import _c

INCLUDE = Path(__file__).parents[2] / "include"
HEADERS = re.sub(
    r"/\*.*?\*/",
    "",
    "".join(path.read_text() for path in sorted((INCLUDE / "redop").glob("*.h"))),
    flags=re.DOTALL,
)

VALUES = {
    "int": ctypes.c_int,
    "double": ctypes.c_double,
    "unsigned": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "uint64_t": ctypes.c_uint64,
    **dict.fromkeys(("double*", "redop_exact_t*"), ctypes.c_void_p),
    "redop_status_t": ctypes.c_int,
    "redop_type_t": ctypes.c_int,
    "redop_args_t": _c.Args,
    "redop_info_t": _c.Info,
    "redop_comm_options_t": _c.CommOptions,
    "char*": ctypes.c_char_p,
    **dict.fromkeys(
        ("void*", "structncclComm*", "redop_t", "redop_comm_t", "redop_stream_t"), ctypes.c_void_p
    ),
}


def ctype(declaration):
    spelling = re.sub(r"\bconst\b|\s", "", declaration)
    return VALUES[spelling] if spelling in VALUES else ctypes.POINTER(ctype(spelling[:-1]))


@pytest.mark.parametrize("name", _c.SIGNATURES)
def test_function(name):
    result, parameters = re.search(rf"REDOP_API ([^;(]*)\b{name}\(([^)]*)\);", HEADERS).groups()
    parameters = [] if parameters == "void" else parameters.split(",")
    declared = _c.function(name)
    assert declared.restype is ctype(result)
    assert list(declared.argtypes) == [ctype(re.sub(r"\w+$", "", each)) for each in parameters]


def test_layouts_and_constants():
    facts = {f"REDOP_{status.name}": status.value for status in redop.Status}
    for flag in (
        "OUTPUT_F32",
        "DATA_ON_DEVICE",
        "WIRE_INT8",
        "SCATTER_IN_F32",
        "SCATTER_FAST",
        "MAX_ARGS_BYTES",
        "EXACT_WORDS",
    ):
        facts[f"REDOP_{flag}"] = getattr(_c, flag)
    for name in ("redop_args_t", "redop_info_t", "redop_comm_options_t"):
        struct = VALUES[name]
        facts[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, _ in struct._fields_:
            facts[f"offsetof({name}, {field})"] = getattr(struct, field).offset
            facts[f"sizeof((({name} *)0)->{field})"] = getattr(struct, field).size
    source = "".join(f"#include <redop/{name}.h>\n" for name in ("exact", "interpose", "tensor"))
    source += "".join(
        f'_Static_assert({fact} == {value}, "{fact}");\n' for fact, value in facts.items()
    )
    command = ["cc", "-std=c11", "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert compiled.returncode == 0, compiled.stderr


def test_every_status_is_known():
    body = re.search(r"enum \{([^}]*)\} redop_status_t", HEADERS).group(1)
    assert re.findall(r"REDOP_(\w+)", body) == [status.name for status in redop.Status]


def test_version():
    assert redop.__version__ == ".".join(re.findall(r"#define REDOP_VERSION_\w+ (\d+)", HEADERS))
