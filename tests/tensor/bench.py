"""Prints the tables of docs/tensors.md: python3 tests/tensor/bench.py LIBREDOP [scatter]"""

import ctypes
import functools
import statistics
import sys
import time

import torch

TYPES = {torch.int32: 2, torch.int64: 4, torch.float32: 7, torch.bfloat16: 9}
NAMES = {torch.float32: "f32", torch.bfloat16: "bf16"}
FAST = 2
size = ctypes.c_size_t
library = ctypes.CDLL(sys.argv[1])
library.redop_last_error.restype = ctypes.c_char_p


def call(name, *arguments):
    """Binds a call on the default stream, with tensors as their addresses."""

    def run():
        plain = [ctypes.c_void_p(a.data_ptr()) if torch.is_tensor(a) else a for a in arguments]
        if getattr(library, name)(*plain, None):
            raise RuntimeError(library.redop_last_error().decode())

    return run


def create(name, dtype):
    op = ctypes.c_void_p()
    call("redop_create", ctypes.byref(op), name.encode(), TYPES[dtype])()
    return op


def seconds(run, before=lambda: None):
    """The median of 15 runs, queued behind a delay so that the host's time is left out."""
    run()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(15)]
    torch.cuda._sleep(5_000_000)
    for start, stop in events:
        before()
        start.record()
        run()
        stop.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(stop) for start, stop in events) / 1e3


def waited_seconds(run):
    """The median of 15 runs on the host's clock. Each wait empties the stream's memory pool."""
    times = []
    for _ in range(15):
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def scatter_calls(name, dtype, flags, count, rows, width, density=1):
    """Returns our call, PyTorch's, and dst."""
    src = torch.randn(count, width, device="cuda").to(dtype).squeeze(1)
    src *= torch.rand(src.shape, device="cuda") < density
    index = torch.randint(rows, (count,), device="cuda")
    dst = torch.zeros(rows, width, device="cuda", dtype=dtype).squeeze(1)
    spread = index if width == 1 else index[:, None].expand(count, width)
    if name == "sum":
        rival = functools.partial(dst.scatter_add_, 0, spread, src)
    else:
        rival = functools.partial(dst.scatter_reduce_, 0, spread, src, "amax")
    ours = call("redop_scatter_reduce", create(name, dtype), src, index, TYPES[index.dtype],
                size(count), size(width), dst, size(rows), flags)  # fmt: skip
    return ours, rival, dst


def scatter(name, dtype, flags, rows, width, density=1):
    ours, rival, dst = scatter_calls(name, dtype, flags, (1 << 25) // width, rows, width, density)
    own, theirs = seconds(ours, dst.zero_), seconds(rival, dst.zero_)
    return f"{(1 << 25) / own / 1e9:.1f} ({theirs / own:.2f}x)"


def axes(data, shape, reduced):
    src = data[: torch.Size(shape).numel()].view(shape)
    dst = src.sum(reduced)
    extents = (ctypes.c_int64 * len(shape))(*shape)
    mask = sum(1 << axis for axis in reduced)
    ours = call("redop_reduce_axes", create("sum", src.dtype), src, len(shape), extents, None,
                mask, dst)  # fmt: skip
    own = seconds(ours)
    torch.testing.assert_close(dst, src.sum(reduced), rtol=0.02, atol=0.1)
    return (src.nbytes + dst.nbytes) / own, seconds(lambda: src.sum(reduced)) / own


def ragged(data, mean, width, giant):
    """Lengths are uniform in [0, 2 x mean); a giant segment takes half of the rows."""
    rows = data.numel() // width
    lengths = torch.randint(2 * mean, (rows // mean // (2 if giant else 1),), device="cuda")
    lengths[1] += rows // 2 if giant else 0
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0).clamp(max=rows)]).int()
    dst = data.new_zeros(len(lengths), width)
    ours = call("redop_segment_reduce_offsets", create("sum", data.dtype), data, size(rows),
                offsets, TYPES[offsets.dtype], size(len(lengths)), size(width), dst)  # fmt: skip
    read = int(offsets[-1]) * width * data.element_size()
    return (read + offsets.nbytes + dst.nbytes) / seconds(ours)


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def scatter_table():
    print("G elements/s (speed over PyTorch's)")
    cases = [(256, 1), (1 << 16, 1), (1 << 24, 1), (1 << 30, 1), (1 << 15, 1024), (1 << 20, 1024)]
    row("op", *(f"{rows} x {width}" for rows, width in cases))
    for dtype, type_name in NAMES.items():
        for name, label, flags in [("sum", "", 0), ("sum", ", fast", FAST), ("max", "", 0)]:
            row(f"{type_name} {name}{label}", *(scatter(name, dtype, flags, *c) for c in cases))
        row(f"{type_name} sum, half zeros", *(scatter("sum", dtype, 0, *c, 0.5) for c in cases))
    print("bf16 sums into 128 Ki x 1024, in microseconds: queued, and waited for")
    for count in (16, 1 << 15):
        for flags in (0, FAST):
            ours, _, _ = scatter_calls("sum", torch.bfloat16, flags, count, 1 << 17, 1024)
            times = (f"{clock(ours) * 1e6:.1f}" for clock in (seconds, waited_seconds))
            row(f"{count} rows, flags {flags}", *times)


def sum_table(dtype):
    data = torch.randn((1 << 30) // dtype.itemsize, device="cuda", dtype=dtype)
    spare, n = torch.empty_like(data), data.numel()
    copy = 2 * data.nbytes / seconds(lambda: spare.copy_(data))
    print(f"{NAMES[dtype]} sums: share of a copy's {copy / 1e12:.2f} TB/s (speed over PyTorch's)")
    lengths = (8, 16, 32, 64, 100, 128, 1000, 1025, 4096, 50257, 1 << 20, n)
    cases = [((n // length, length), (1,)) for length in lengths]
    cases += [((n // 4096, 4096), (0,)), ((n // 8192, 8, 1024), (1,)), ((n // 8192, 64, 128), (1,))]
    cases += [((n // 1001, 1001), (0,)), ((n // 256 // 3136, 256, 3136), (0, 2))]
    for shape, reduced in cases:
        rate, speedup = axes(data, shape, reduced)
        row(f"{shape} over {reduced}", f"{rate / copy:.0%} ({speedup:.2f}x)")
    by_offsets = [(mean, 1, 0) for mean in (8, 32, 256, 4096)]
    for case in [*by_offsets, (256, 1, 1), (32, 128, 0), (32, 128, 1)]:
        row(f"offsets: mean, width, giant = {case}", f"{ragged(data, *case) / copy:.0%}")


print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
scatter_table()
for element in () if sys.argv[2:] == ["scatter"] else NAMES:
    sum_table(element)
