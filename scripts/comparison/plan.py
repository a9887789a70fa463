"""What the comparison consists of, and the targets that it is held to."""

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


def through_host_memory(
    title: str, collective: str, mean: float | None = None, cpu_fold: str = "auto"
) -> Work:
    """Without peer access NCCL has no LL128, which a GPU that ranks share would leave on."""
    return Work(
        f"{title} through host memory",
        ("-d", "bf16", "--collective", collective, "--batch-bytes", "128M"),
        mean,
        1.0,
        (("NCCL_P2P_DISABLE", "1"), ("NCCL_PROTO", "^LL128"), ("REDOP_CPU_FOLD", cpu_fold)),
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
