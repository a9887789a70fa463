"""A client that uses NCCL as vLLM does in its batch-invariant mode: engine.py bits|speed LAUNCHER

It opens NCCL with ctypes, pins it, and replays all-reduces of hidden states from CUDA graphs.
"""

import ctypes
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
from ctypes import byref, c_size_t, c_void_p

RANKS, WIDTH, MOST_ROWS = 4, 4096, 2048
NCCL_BF16, NCCL_SUM = 9, 0
LEAST_RATIO, ROUNDS = 8, 7
CALLS = 64  # in a graph: two for each layer of a model with 32
PINS = {
    "NCCL_ALGO": "ring,tree;allreduce:tree",
    "NCCL_COLLNET_ENABLE": "0",
    "NCCL_LAUNCH_MODE": "GROUP",
    "NCCL_MAX_NCHANNELS": "1",
    "NCCL_MIN_NCHANNELS": "1",
    "NCCL_NTHREADS": "1",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_P2P_NET_DISABLE": "1",
    "NCCL_PROTO": "Simple",
    "NCCL_SOCKET_NTHREADS": "1",
}


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


class Communicator:
    """With the prefix pnccl, its calls go to NCCL itself."""

    def __init__(self, prefix):
        library = ctypes.CDLL("libnccl.so.2")
        self.all_reduce, self.handle = library[f"{prefix}AllReduce"], c_void_p()
        unique = UniqueId()
        assert dist.get_rank() or library.ncclGetUniqueId(byref(unique)) == 0
        dist.broadcast_object_list(shared := [bytes(unique)])
        unique = UniqueId.from_buffer_copy(shared[0])
        create = library[f"{prefix}CommInitRank"]
        assert create(byref(self.handle), RANKS, unique, dist.get_rank()) == 0

    def enqueue(self, rows, out):
        buffers = (c_void_p(rows.data_ptr()), c_void_p(out.data_ptr()), c_size_t(rows.numel()))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        assert self.all_reduce(*buffers, NCCL_BF16, NCCL_SUM, self.handle, stream) == 0

    def capture(self, rows, out, calls):
        self.enqueue(rows, out)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            for _ in range(calls):
                self.enqueue(rows, out)
        return graph


def states_of(rank):
    generator = torch.Generator().manual_seed(rank)
    return torch.randn(MOST_ROWS, WIDTH, generator=generator).bfloat16()


def check_bits():
    a, b, c, d = (states_of(rank).float() for rank in range(RANKS))
    right, own = ((a + b) + (c + d)).bfloat16(), states_of(dist.get_rank())
    comm = Communicator("nccl")
    for count in (1, 2, 3, 7, 16, 33, 128, 257, 1000, MOST_ROWS):
        rows, out = (own[:count].cuda() for _ in range(2))
        graph = comm.capture(rows, out, 1)
        for seed in range(2):  # The same rows come in other places, and in other company.
            batch = torch.randperm(MOST_ROWS, generator=torch.Generator().manual_seed(seed))[:count]
            rows.copy_(own[batch])
            graph.replay()
            assert torch.equal(out.cpu(), right[batch]), f"a batch of {count} has other bits"


def microseconds(graph):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    dist.barrier()
    graph.replay()  # The ranks are in step after this one.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    dist.all_reduce(time := torch.tensor(1e3 * start.elapsed_time(end) / CALLS), dist.ReduceOp.MAX)
    return float(time)


def check_speed():
    comms, own = [Communicator("pnccl"), Communicator("nccl")], states_of(dist.get_rank()).cuda()
    out, ratios = torch.empty_like(own), []
    for count in (1 << power for power in range(MOST_ROWS.bit_length())):
        graphs = [comm.capture(own[:count], out[:count], CALLS) for comm in comms]
        rounds = [[microseconds(graph) for graph in graphs] for _ in range(ROUNDS)]
        pinned, ours = map(statistics.median, zip(*rounds, strict=True))
        ratios.append(pinned / ours)
        if dist.get_rank() == 0:
            print(f"{count:4} rows: NCCL {pinned:7.1f} us, redop {ours:6.1f}; {ratios[-1]:.1f}x")
    assert min(ratios) >= LEAST_RATIO, f"the least ratio is {min(ratios):.1f}"


def start_ranks(check, launcher):
    # PyTorch takes the NCCL that is first in LD_LIBRARY_PATH only if it is preloaded.
    settings = os.environ | {"LD_PRELOAD": "libnccl.so.2", "GLOO_SOCKET_IFNAME": "lo"}
    command = ["timeout", "-k", "1", "60", launcher, "--stats", sys.executable, __file__, check]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("a+") as log:
        ranks = [
            subprocess.Popen([*command, str(rank), f"{folder}/store"], env=settings, stderr=log)
            for rank in range(RANKS)
        ]
        statuses = [rank.wait() for rank in ranks]
        log.seek(0)
        print(text := log.read(), end="")
    assert statuses == [0] * RANKS
    assert text.count("is not served") == (RANKS if check == "speed" else 0)  # for the pnccl calls
    assert len(re.findall(r"handled=[1-9]\d* forwarded=0 peer", text)) == RANKS


if __name__ == "__main__":
    if not importlib.util.find_spec("torch"):
        print("SKIPPED: torch is not installed")
        sys.exit(77)
    if len(sys.argv) == 3:
        sys.exit(start_ranks(*sys.argv[1:]))

    import torch
    import torch.distributed as dist

    check, rank, store = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    os.environ.update(PINS)
    torch.set_num_threads(1)
    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    {"bits": check_bits, "speed": check_speed}[check]()
    dist.destroy_process_group()
