"""Any reduction op, and exact gradient averaging, for PyTorch on NCCL.

Importing this needs neither PyTorch nor a GPU: names that need PyTorch load it on first use.
"""

import importlib
from typing import TYPE_CHECKING

from . import _c
from ._accumulator import ExactSum
from ._c import Error, Status
from ._host import fold_host
from ._op import Op, load_plugin, ops

__version__: str = _c.function("redop_version")().decode()

# A star import must not load PyTorch.
__all__ = ["Error", "ExactSum", "Op", "Status", "fold_host", "load_plugin", "ops"]

if TYPE_CHECKING:
    from ._api import all_reduce as all_reduce
    from ._api import fold as fold
    from ._api import reduce as reduce
    from ._api import reduce_scatter as reduce_scatter
    from ._api import scatter_reduce as scatter_reduce
    from ._api import synchronize as synchronize
    from ._clip import clip_grad_norm_ as clip_grad_norm_
    from ._comm import Communicator as Communicator
    from ._comm import Work as Work
    from ._ddp import ddp_hook as ddp_hook
    from ._ddp import enable_ddp as enable_ddp
    from ._exact import sum_all as sum_all
    from ._fsdp import enable_fsdp as enable_fsdp
    from ._groups import communicator as communicator
    from ._memory import empty as empty
    from ._memory import release as release
    from ._tree import GradientTree as GradientTree
else:
    _NEED_TORCH = {
        "all_reduce": "_api",
        "fold": "_api",
        "reduce": "_api",
        "reduce_scatter": "_api",
        "scatter_reduce": "_api",
        "synchronize": "_api",
        "clip_grad_norm_": "_clip",
        "Communicator": "_comm",
        "Work": "_comm",
        "ddp_hook": "_ddp",
        "enable_ddp": "_ddp",
        "sum_all": "_exact",
        "enable_fsdp": "_fsdp",
        "communicator": "_groups",
        "empty": "_memory",
        "release": "_memory",
        "GradientTree": "_tree",
    }

    def __getattr__(name: str) -> object:
        if name not in _NEED_TORCH:
            raise AttributeError(f"module 'redop' has no attribute {name!r}")
        try:
            module = importlib.import_module(f".{_NEED_TORCH[name]}", __name__)
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            raise ImportError(f"redop.{name} needs PyTorch: pip install torch") from error
        globals()[name] = getattr(module, name)
        return globals()[name]
