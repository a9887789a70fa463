"""Where ranks are, which sets the int8 wire's group size. The C library decides in the same way."""

import hashlib
import os
import socket
from collections.abc import Sequence
from pathlib import Path

_MOST_GROUP = 64


def node_identity() -> int:
    name = os.fsencode(os.environ.get("REDOP_NODE_ID", ""))
    try:
        name = name or Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        name = socket.gethostname().encode()
    return int.from_bytes(hashlib.sha256(name).digest()[:7], "little")


def pinned_group() -> int:
    """0 if it is not pinned. The C library refuses a bad value when an op is made."""
    text = os.environ.get("REDOP_WIRE_GROUP", "")
    return min(int(text), _MOST_GROUP) if text.isdecimal() else 0


def wire_group(nodes: Sequence[int]) -> int:
    """1 on one node, and otherwise the largest power of two that keeps each group inside a node."""
    starts = [rank for rank in range(1, len(nodes)) if nodes[rank] != nodes[rank - 1]]
    return min(_MOST_GROUP, *(rank & -rank for rank in starts)) if starts else 1
