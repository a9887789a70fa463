"""What needs neither PyTorch nor a GPU."""

import copy
import ctypes
import os
import pickle
import random
import struct
import subprocess
import sys
from array import array
from fractions import Fraction
from pathlib import Path

import pytest

import redop

AFFINE = """
typedef struct { T scale, shift; } in_t;
REDOP_FN in_t combine(in_t a, in_t b) {
    in_t both = {a.scale * b.scale, a.shift * b.scale + b.shift};
    return both;
}
"""


def fold(code, columns, op, out_code=None, **options):
    sources = [array(code, values) for values in columns]
    out = array(out_code or code, [0] * len(columns[0]))
    redop.fold_host(sources, op, out=out, **options)
    return list(out)


def python(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def bf16_bits(value):
    return struct.unpack("I", struct.pack("f", value))[0] >> 16


def test_import_loads_neither_torch_nor_cuda():
    program = """from redop import *; import sys
print('torch' in sys.modules, 'libcuda' in open('/proc/self/maps').read())"""
    assert python(program) == "False False"


def test_a_name_that_needs_torch_says_so():
    program = """import sys; sys.modules['torch'] = None
import redop
try: redop.all_reduce
except ImportError as error: print(error)"""
    assert python(program) == "redop.all_reduce needs PyTorch: pip install torch"
    assert not hasattr(redop, "all_gather")


@pytest.mark.parametrize("folder", ["cu13", "cuda_nvrtc"])
def test_nvrtc_is_found_in_its_wheel(tmp_path, folder):
    library = tmp_path / "nvidia" / folder / "lib" / "libnvrtc.so.13"
    library.parent.mkdir(parents=True)
    command = ["cc", "-shared", "-Wl,-soname,libnvrtc.so.13", "-xc", "-", "-o", library]
    subprocess.run(command, input=b"int from_the_wheel;", check=True)
    program = f"""import sys; sys.path.insert(0, {str(tmp_path)!r})
from redop import _nvrtc
_nvrtc.preload('13.0')
print({str(library)!r} in open('/proc/self/maps').read())"""
    assert python(program, REDOP_NVRTC="") == "True"
    assert python(program, REDOP_NVRTC="/the/users/choice") == "False"


@pytest.mark.parametrize("code", "bBhHiIqQ")
def test_integer_means_are_exact(code):
    bits = 8 * array(code).itemsize
    least = -(2 ** (bits - 1)) if code.islower() else 0
    most = least + 2**bits - 1
    generator = random.Random(code)
    columns = [[least, most, *(generator.randint(least, most) for _ in range(99))] for _ in "abcde"]
    means = [int(Fraction(sum(values), 5)) for values in zip(*columns, strict=True)]
    assert fold(code, columns, "avg") == means


def test_bf16_accumulates_in_f32():
    columns = [[bf16_bits(value)] for value in (256, 1, 1, 0.5)]
    assert fold("H", columns, "sum", dtype="bf16") == [bf16_bits(258)]
    assert fold("H", columns, "sum", "f", dtype="bf16") == [258.5]


def test_arguments():
    halved = redop.Op("premulsum", 0.5)
    assert fold("H", [[bf16_bits(1)], [bf16_bits(2)]], halved, "f", dtype="bf16") == [1.5]
    assert fold("d", [[1], [2]], halved.with_argument(0.1)) == [0.1 + 2 * 0.1]
    assert fold("f", [[1], [2]], redop.Op("premulsum", struct.pack("f", 3))) == [9]
    assert fold("f", [[1], [10], [100]], redop.Op("premulsum", [1, 2, 3])) == [321]
    assert fold("b", [[-3], [-4]], redop.Op("sumpostdiv", -2)) == [3]
    assert fold("B", [[3], [200]], redop.Op("minmax", -1)) == [200]


def test_an_op_keeps_the_argument_it_was_made_with():
    scalar = array("f", [2])
    op = redop.Op("premulsum", scalar)
    scalar[0] = 5
    for same in (op, copy.deepcopy(op), pickle.loads(pickle.dumps(op))):
        assert fold("f", [[1], [2]], same) == [6]


def test_in_place_read_only_and_empty():
    first = bytearray([6, 6])
    redop.fold_host([first, bytes([3, 5])], "bxor", out=first)
    assert list(first) == [5, 3]
    assert fold("f", [[], []], "sum") == []


def test_a_struct_op_from_source_sees_sources_in_order():
    op = redop.Op.from_source(AFFINE)
    assert redop.Op.from_source(AFFINE).name == op.name
    assert op.name in redop.ops()
    assert fold("i", [[2, 1], [3, 5], [1, -2]], op) == [6, 6]
    with pytest.raises(ValueError, match="whole elements of 8 bytes"):
        fold("i", [[1, 2, 3]], op)


def test_errors_of_the_library_keep_their_message():
    with pytest.raises(redop.Error, match='unknown op "mean"; the ops are sum') as caught:
        fold("f", [[1]], "mean")
    assert pickle.loads(pickle.dumps(caught.value)).status is redop.Status.INVALID
    with pytest.raises(redop.Error, match="no_such_name") as caught:
        fold("f", [[1]], redop.Op.from_source("REDOP_FN T combine(T a, T b) { no_such_name; }"))
    assert caught.value.status is redop.Status.COMPILE
    with pytest.raises(redop.Error, match=r"divisor .* is zero"):
        fold("f", [[1]], redop.Op("sumpostdiv", 0))
    with pytest.raises(redop.Error, match="absent"):
        redop.load_plugin("/absent.so")


@pytest.mark.parametrize(
    ("code", "op", "error", "message"),
    [
        ("f", "premulsum", ValueError, "needs an argument"),
        ("f", redop.Op("sum", 1), ValueError, "takes no argument"),
        ("f", redop.Op("premulsum", b"12"), ValueError, "4 bytes, not 2"),
        ("f", redop.Op("premulsum", []), ValueError, "empty list"),
        ("f", redop.Op("premulsum", [1, 2, 3]), redop.Error, "3"),
        ("i", redop.Op("premulsum", 0.5), ValueError, "takes an integer"),
        ("b", redop.Op("premulsum", 128), ValueError, "from -128 to 127"),
        ("B", redop.Op("sumpostdiv", -1), ValueError, "from 0 to 255"),
        ("f", "band", redop.Error, "band"),
        ("f", "sum\0", ValueError, "NUL"),
        ("f", 0, TypeError, "must be a str"),
    ],
)
def test_bad_ops(code, op, error, message):
    out = array(code, [7])
    with pytest.raises(error, match=message):
        redop.fold_host([array(code, [1])] * 2, op, out=out)
    assert list(out) == [7]


@pytest.mark.parametrize(
    ("sources", "out", "error", "message"),
    [
        ([], bytearray(1), ValueError, "at least one"),
        ([[1]], bytearray(1), TypeError, "must be a buffer"),
        ([b"1"], b"1", ValueError, "read-only"),
        ([b"1", b"12"], bytearray(1), ValueError, "differ in type or shape"),
        ([b"12"], bytearray(1), ValueError, "it needs 2"),
        ([memoryview(b"1234")[::2]], bytearray(2), ValueError, "not contiguous"),
        ([array("f", [1])], array("i", [1]), TypeError, "give it the sources' 'f'"),
    ],
)
def test_bad_buffers(sources, out, error, message):
    with pytest.raises(error, match=message):
        redop.fold_host(sources, out=out)


@pytest.mark.parametrize(
    ("code", "dtype"),
    [
        ("d", "f32"),
        ("f", "f64"),
        ("i", "f32"),
        ("f", "i32"),
        ("q", "i32"),
        ("i", "u32"),
        ("f", "bf16"),
        ("i", "bf16"),
        ("d", "c64"),
    ],
)
def test_dtype_does_not_reinterpret_another_type(code, dtype):
    out = array(code, [7, 7])
    with pytest.raises(TypeError, match=f"format '{code}'.* on {dtype}"):
        redop.fold_host([array(code, [1, 1])] * 2, out=out, dtype=dtype)
    assert list(out) == [7, 7]


def test_dtype_names_what_a_format_cannot():
    out = bytearray(4)
    redop.fold_host([struct.pack("f", 1.5)] * 2, out=out, dtype="f32")
    assert struct.unpack("f", out) == (3,)
    assert fold("f", [[1, 2], [3, 4]], "prod", dtype="c64") == [-5, 10]
    assert fold("d", [[1], [1]], "sum", dtype="f64") == [2]
    assert fold("h", [[-3], [2]], "absmax", "H") == [3]


def test_the_format_of_out_is_checked_for_every_op():
    with pytest.raises(TypeError, match="out has format 'f'"):
        fold("i", [[-3], [2]], "absmax", "f")
    with pytest.raises(TypeError, match="out has format 'd'"):
        redop.fold_host([array("f", [1, 2, 0] * 2)], "moments", out=array("d", [0] * 3))


def test_a_typed_scalar_keeps_its_value():
    for two in (array("i", [2]), array("d", [2]), ctypes.c_int(2), ctypes.c_float(2)):
        assert fold("f", [[1], [2]], redop.Op("premulsum", two)) == [6]


def test_numpy_formats():
    np = pytest.importorskip("numpy")
    swapped = np.ones(2, np.dtype("f4").newbyteorder())
    for options in ({}, {"dtype": "f32"}):
        with pytest.raises(TypeError, match="format"):
            redop.fold_host([swapped, swapped], out=swapped.copy(), **options)
    half = np.ones(2, "f2")
    with pytest.raises(TypeError, match="on bf16"):
        redop.fold_host([half], out=half.copy(), dtype="bf16")
    out = np.zeros(1, "l")
    redop.fold_host([np.ones(1, "l"), np.ones(1, "q")], out=out)
    assert out.tolist() == [2]


def test_records_must_be_the_ops_struct():
    np = pytest.importorskip("numpy")
    pairs = np.array([(np.nan, 0), (4.6, 1)], [("value", "f4"), ("index", "i4")])
    out = pairs[:1].copy()
    for op, index in (("argmax", 1), ("argmax_nan", 0)):
        redop.fold_host([pairs[:1], pairs[1:]], op, out=out)
        assert out["index"].tolist() == [index]
    for fields, dtype in (("f8,i4", "f64"), ("f8,i8", "f64"), ("i4,i4", "f32"), ("f4,f4", "f32")):
        wrong = np.zeros(4, fields)
        with pytest.raises(TypeError, match="does not hold the elements"):
            redop.fold_host([wrong], "argmax", out=wrong.copy(), dtype=dtype)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_ml_dtypes(name):
    np, ml_dtypes = pytest.importorskip("numpy"), pytest.importorskip("ml_dtypes")
    dtype = getattr(ml_dtypes, name)
    rows = np.random.default_rng(1).normal(size=(2, 5, 7)).astype(dtype)
    rows.flags.writeable = False
    exact = rows[0].astype("f4") + rows[1].astype("f4")
    for out in (np.zeros((5, 7), dtype), np.zeros((5, 7), "f4")):
        redop.fold_host(rows, out=out)
        assert out.tobytes() == exact.astype(out.dtype).tobytes()
    redop.fold_host(rows, redop.Op("premulsum", dtype(0.5)), out=out)
    assert (out == exact / 2).all()
    pairs = np.array([(1, 5), (3, 6)], np.dtype([("value", dtype), ("index", "i4")], align=True))
    redop.fold_host([pairs[:1], pairs[1:]], "argmax", out=pairs[:1])
    assert pairs["index"].tolist() == [6, 6]
    with pytest.raises(ValueError, match="not contiguous"):
        redop.fold_host([rows[0].T], out=out)
    with pytest.raises(TypeError, match="on f16"):
        redop.fold_host(rows, out=out, dtype="f16")


def test_other_ml_dtypes_are_refused():
    np, ml_dtypes = pytest.importorskip("numpy"), pytest.importorskip("ml_dtypes")
    other = np.ones(2, ml_dtypes.float8_e4m3fnuz)
    for options in ({}, {"dtype": "e4m3"}):
        with pytest.raises(TypeError, match="float8_e4m3fnuz"):
            redop.fold_host([other], out=other.copy(), **options)


def fold_in_another_process(op):
    return python(f"""import array, pickle, redop
out = array.array("f", [0])
op = pickle.loads({pickle.dumps(op)!r})
redop.fold_host([array.array("f", [1]), array.array("f", [7])], op, out=out)
print(out[0])""")


def test_a_pickled_op_from_source_works_in_another_process():
    source = """typedef T args_t;
T combine(T a, T b, const args_t *weight) { return a + *weight * b; }"""
    op = redop.Op.from_source(source).with_argument(struct.pack("f", 2))
    assert fold_in_another_process(op) == "15.0"


def test_a_pickled_op_of_a_plugin_works_in_another_process():
    libraries = Path(os.environ["LD_LIBRARY_PATH"].split(":")[0])
    plugin = libraries.parent / "tests/lib/example_ops.so"
    if not plugin.exists():
        pytest.skip("the tests' plugin is not built")
    redop.load_plugin(plugin)
    assert fold_in_another_process(redop.Op("rms")) == "5.0"


def test_a_source_whose_header_is_edited_is_another_op(tmp_path):
    source = f'#include "{tmp_path}/outer.h"\nT combine(T a, T b) {{ return a + K * b; }}'
    (tmp_path / "outer.h").write_text('#include "inner.h"')
    for factor in (2, 3):
        (tmp_path / "inner.h").write_text(f"#define K {factor}")
        assert fold("f", [[1], [10]], redop.Op.from_source(source)) == [1 + 10 * factor]


def test_an_op_keeps_the_int8_wire():
    """The step is 1 in the first source and in the result, and 2 in the second source."""
    columns = [[127, 2.5, 3.5], [-254, 3, 0.9]]
    op = redop.Op("sumpostdiv", 5, wire="int8").with_argument(1)
    assert repr(op) == "redop.Op('sumpostdiv', 1, wire='int8')"
    assert fold("f", columns, pickle.loads(pickle.dumps(op))) == [-127, 6, 4]
    assert fold("f", columns, "sum", wire="int8") == [-127, 6, 4]
    assert fold("f", columns, "sum")[1] == 5.5
    with pytest.raises(ValueError, match="wire is 'lossy'"):
        redop.Op("sum", wire="lossy")
