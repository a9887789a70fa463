"""What the comparison consists of, and the targets that it is held to."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Work:
    title: str
    options: tuple[str, ...]
    mean: float | None = None  # the target for the geometric mean of the ratios
    least: float | None = None  # and for every size
    settings: tuple[tuple[str, str], ...] = ()
    min_bytes: int = 1 << 10
    max_bytes: int | None = None  # if it stops short of the others
    min_ranks: int = 2
    needs_gpu: bool = False
    modes: tuple[str, ...] | None = None  # if it does not run in all


# Odd counts run other code: a true division in avg, and shards that are not aligned.
RANKS = (2, 3, 4, 7, 8)
BATCH_BYTES = "1G"  # a batch is 20 calls, or fewer above 50 MiB
BOTH_TYPES = ("-d", "bf16,f32")


# Without peer access NCCL has no LL128, which a GPU that ranks share would leave on.
NO_PEER_ACCESS = (("NCCL_P2P_DISABLE", "1"), ("NCCL_PROTO", "^LL128"))


def through_host_memory(
    title: str, collective: str, mean: float | None = None, cpu_fold: str = "auto"
) -> Work:
    return Work(
        f"{title} through host memory",
        ("-d", "bf16", "--collective", collective, "--batch-bytes", "128M"),
        mean,
        1.0,
        (*NO_PEER_ACCESS, ("REDOP_CPU_FOLD", cpu_fold)),
        max_bytes=64 << 20,
        needs_gpu=True,
        modes=("8_blocks",),
    )


# These are timed against the other library, at every size and in every mode.
COLLECTIVES = {
    "all_reduce": Work("all-reduce avg", BOTH_TYPES, 2.5, 1.2),
    "registered": Work(
        "all-reduce avg on registered buffers, against a sum on symmetric windows",
        (*BOTH_TYPES, "-R", "2", "--versus", "sum"),
        1.5,
        1.05,
        needs_gpu=True,
    ),
    "reduce_scatter": Work(
        "reduce-scatter avg", (*BOTH_TYPES, "--collective", "reduce_scatter"), 1.5, 1.0
    ),
    "reduce": Work("reduce avg", (*BOTH_TYPES, "--collective", "reduce"), 1.5, 1.0),
    "group": Work(
        "a group of 100 all-reduces, as coalesced gradients arrive",
        ("-d", "bf16", "-m", "100", "-n", "4", "-w", "1"),
        least=1.3,
        min_bytes=4 << 10,
        max_bytes=256 << 10,
    ),
    "sparse": Work(
        "all-reduce avg with a third of the values zero or subnormal",
        (*BOTH_TYPES, "--sparse"),
        least=1.4,
        min_bytes=16 << 20,
        max_bytes=256 << 20,
    ),
    "pcie": through_host_memory("all-reduce avg", "all_reduce", 1.8),
    "pcie_gpu": through_host_memory("all-reduce avg with no CPU fold", "all_reduce", cpu_fold="0"),
    "pcie_reduce_scatter": through_host_memory("reduce-scatter avg", "reduce_scatter"),
    "pcie_reduce": through_host_memory("reduce avg", "reduce"),
    "nccl_path": Work(
        "bf16 all-reduce avg on the nccl path, against f32",
        ("-d", "bf16", "--versus", "avg:f32"),
        least=1.2,
        settings=(("REDOP_PATH", "nccl"),),
        min_bytes=16 << 20,
        min_ranks=4,
        needs_gpu=True,
    ),
}


@dataclass(frozen=True)
class Layout:
    nodes: int
    per_node: int

    @property
    def ranks(self) -> int:
        return self.nodes * self.per_node

    def __str__(self) -> str:
        return f"{self.nodes}x{self.per_node}"


def host_memory_target(layout: Layout, collective: str, wire: str, size: int) -> float | None:
    if wire != "int8" or layout.ranks not in (2, 4, 8):
        return None
    if collective == "reduce_scatter":
        return 1.6 if size >= 16 << 20 else None
    if size >= 16 << 20:
        return 1.85 if layout.ranks == 2 else 2
    return 2.7 if size == 1 << 20 else None


def nodes_target(layout: Layout, _: str, wire: str, size: int) -> float | None:
    if size <= 64 << 10:
        return 0.9 if wire == "int8" else 1
    large = {Layout(2, 4): 2.5, Layout(4, 2): 1.7}
    return large.get(layout) if wire == "int8" and size >= 1 << 20 else None


@dataclass(frozen=True)
class WireWork:
    """bf16 avg on both wires, as all-reduce and reduce-scatter. One job runs all four."""

    title: str
    blocks: int
    target: Callable[[Layout, str, str, int], float | None] = lambda *_: None
    settings: tuple[tuple[str, str], ...] = ()
    needs_gpu: bool = False
    spans_nodes: bool = False


WIRES = {
    "int8_pcie": WireWork(
        "both wires through host memory", 8, host_memory_target, NO_PEER_ACCESS, needs_gpu=True
    ),
    "int8_peer": WireWork("both wires in peer memory", 32, needs_gpu=True),
    "nodes": WireWork("both wires on several nodes", 8, nodes_target, spans_nodes=True),
}
WIRE_OPTIONS = ("--wire", "exact,int8", "--collective", "all_reduce,reduce_scatter", "-d", "bf16")
WIRE_MAX_BYTES = 64 << 20
LAYOUTS = (Layout(2, 4), Layout(4, 2))

# These run at one size, against the memory's bandwidth or against our own sum.
FOLDS, OPS = "folds", "ops"
FOLDED_OPS = ("sum", "prod", "min", "max", "premulsum", "sumpostdiv", "avg", "copy")
FOLDED_TYPES = "i8,u8,i16,u16,i32,u32,i64,u64,f16,bf16,f32,f64,e4m3,e5m2"
AS_FAST_AS_SUM = ("premulsum", "avg", "sumpostdiv", "min", "max")
ONE_SIZE_BYTES = 128 << 20


@dataclass(frozen=True)
class Mode:
    title: str
    blocks: int | None  # the limit on both sides; None leaves each its default
    options: tuple[str, ...] = ()


MODES = {
    "eager": Mode("eager launches, equal block limits", 32),
    "graphs": Mode("CUDA graphs, equal block limits", 32, ("-G", "3")),
    "default_blocks": Mode("eager launches, each side's default block count", None),
    "8_blocks": Mode("eager launches, 8 blocks", 8),
}
