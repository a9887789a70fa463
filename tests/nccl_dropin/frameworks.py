"""Programs that know nothing of redop: frameworks.py torch|cupy|jax LIBRARY...|LAUNCHER

The libraries become LD_PRELOAD. The launcher is redop-run. Each rank is a process on the first GPU.
"""

import importlib.util
import os
import pickle
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 3
SKIPPED = 77


def from_rank_0(make, rank, folder):
    shared = Path(folder, "shared")
    if rank == 0:
        Path(folder, "draft").write_bytes(pickle.dumps(make()))
        Path(folder, "draft").rename(shared)
    while not shared.exists():
        time.sleep(0.01)
    return pickle.loads(shared.read_bytes())


def torch_rank(rank, folder):
    import torch
    import torch.distributed as dist

    device = torch.device("cuda:0")
    dist.init_process_group(
        "nccl", f"file://{folder}/store", rank=rank, world_size=RANKS, device_id=device
    )
    avg, total = dist.ReduceOp.AVG, dist.ReduceOp.SUM
    for op, dtype, inputs, right in [
        (avg, torch.bfloat16, (7, 7, 7), 7),
        (avg, torch.float16, (2**-24,) * 3, 2**-24),
        (total, torch.bfloat16, (256, 1, 1), 258),
        (total, torch.float16, (60000, 60000, -60000), 60000),
        (total, torch.float8_e4m3fn, (448, 448, -448), 448),
        (avg, torch.int8, (100, 100, 100), 14),  # integers stay NCCL's
        (dist._make_nccl_premul_sum(rank + 1.0), torch.float32, (1, 10, 100), 321),
    ]:
        tensor = torch.full((100_000,), float(inputs[rank])).to(dtype).to(device)
        dist.all_reduce(tensor, op)
        got = tensor.cpu().double().unique().tolist()
        assert got == [right], (dtype, inputs, got)

    # An uneven reduce-scatter is a group of ncclReduce calls.
    parts = [
        torch.full((5 + r,), (256.0, 1.0, 1.0)[rank]).bfloat16().to(device) for r in range(RANKS)
    ]
    mine = torch.empty_like(parts[rank])
    dist.reduce_scatter(mine, parts)
    assert mine.tolist() == [258] * (5 + rank), mine

    # The gradient of each weight is the rank's input, so each step takes off the mean input.
    layer = torch.nn.Linear(1000, 1, bias=False, device=device)
    torch.nn.init.zeros_(layer.weight)
    model = torch.nn.parallel.DistributedDataParallel(layer)
    for _ in range(3):
        model(torch.full((1, 1000), 3.0 * (rank + 1), device=device)).sum().backward()
        layer.weight.data -= layer.weight.grad
        model.zero_grad()
    assert layer.weight.detach().cpu().unique().tolist() == [-18], layer.weight
    dist.barrier()
    dist.destroy_process_group()


def cupy_rank(rank, folder):
    import cupy
    import numpy
    from cupy.cuda import nccl

    comm = nccl.NcclCommunicator(RANKS, from_rank_0(nccl.get_unique_id, rank, folder), rank)
    array = cupy.asarray(numpy.full(100_000, (60000, 60000, -60000)[rank], numpy.float16))
    comm.allReduce(array.data.ptr, array.data.ptr, array.size, nccl.NCCL_FLOAT16, nccl.NCCL_SUM, 0)
    assert (array.get() == 60000).all(), array
    comm.destroy()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def jax_rank(rank, folder):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    address = from_rank_0(free_address, rank, folder)
    jax.distributed.initialize(address, RANKS, rank, [0], coordinator_bind_address=address)
    mesh, split = jax.sharding.Mesh(jax.devices(), "ranks"), jax.P("ranks")
    own = jax.numpy.full(1000, (256, 1, 1)[rank], jax.numpy.bfloat16)
    whole = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, split), own)
    total = jax.shard_map(
        lambda part: jax.lax.psum(part, "ranks"), mesh=mesh, in_specs=split, out_specs=split
    )
    got = set(jax.jit(total)(whole).addressable_data(0).tolist())
    assert got == {258}, got


# Each program, the calls that must at least be served (6 + 3 + 3 + 1 for PyTorch), and a path that
# they must take. The block limit decides which of two CuPy's array takes.
PROGRAMS = {
    "torch": (torch_rank, 13, "peer-one-shot"),
    "cupy": (cupy_rank, 1, "peer-(two-shot|staged)"),
    "jax": (jax_rank, 1, "peer-one-shot"),
}


def start_rank(framework, rank, folder, libraries):
    launcher = libraries if Path(libraries[0]).name == "redop-run" else ()
    environment = dict(os.environ, REDOP_STATS="1")
    if not launcher:
        environment["LD_PRELOAD"] = ":".join(libraries)
    if len(libraries) == 1:  # before 2.30, NCCL lets only different machines share a GPU
        environment["NCCL_HOSTID"] = f"host{rank}"
    command = [*launcher, sys.executable, __file__, "--rank", framework, str(rank), folder]
    with Path(folder, f"log{rank}").open("w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def main(framework, *libraries):
    if not importlib.util.find_spec(framework):
        print(f"SKIPPED: {framework} is not installed")
        return SKIPPED
    with tempfile.TemporaryDirectory() as folder:
        ranks = [start_rank(framework, rank, folder, libraries) for rank in range(RANKS)]
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            statuses = [rank.poll() for rank in ranks]
            if any(statuses) or None not in statuses:
                break
            time.sleep(0.05)
        for rank in ranks:
            rank.kill()
        logs = [Path(folder, f"log{rank}").read_text() for rank in range(RANKS)]
    print(*logs, sep="", end="")
    assert [rank.wait() for rank in ranks] == [0] * RANKS
    for log in logs:
        counts = re.search(rf"handled=(\d+) .*{PROGRAMS[framework][2]}", log)
        assert counts and int(counts[1]) >= PROGRAMS[framework][1], "redop did not serve the calls"
        assert "is not served" not in log
    return 0


if __name__ == "__main__":
    if sys.argv[1] == "--rank":
        PROGRAMS[sys.argv[2]][0](int(sys.argv[3]), sys.argv[4])
    else:
        sys.exit(main(*sys.argv[1:]))
