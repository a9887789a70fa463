"""What a communicator is, whatever moves its bytes, and the Work of a call that runs beside."""

import abc
import atexit
import os
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor

from . import _c
from ._op import Binding
from ._tensors import AnyOp, bind_op

ALL_REDUCE, REDUCE, REDUCE_SCATTER = range(3)


# A checked call: its collective, op, binding, count (for a reduce-scatter, of one share) and root.
# It is a plain tuple because making a named one shows in the time of a small all-reduce.
Call: TypeAlias = "tuple[int, AnyOp, Binding, int, int]"


class Communicator(abc.ABC):
    """redop's side of a process group, on one device. Get it from `redop.communicator`."""

    def __init__(self, group: dist.ProcessGroup, device: torch.device, backend: Any) -> None:
        self.rank: int = group.rank()
        self.size: int = group.size()
        self.device = device
        self._is_open = True
        self._has_raised = False
        # A group's timeout may change at any time, so each call reads it from here.
        self._options: Any = backend.options
        self._finalizer = weakref.finalize(group, self._on_group_collected)
        self._finalizer.atexit = False  # At exit another rank may be gone, and CUDA too.
        _communicators.add(self)

    @property
    @abc.abstractmethod
    def last_path(self) -> str:
        """How the latest call ran, such as "peer-staged". Synchronize first."""

    def check(self) -> None:
        """Raises `redop.Error` if a call that has finished failed."""
        self._require_open()
        if failure := self._failure():
            self._has_raised = True
            raise failure

    @abc.abstractmethod
    def abort(self) -> None:
        """From any thread: fails the communicator for good, and ends calls that wait on a GPU."""

    def close(self) -> None:
        """On all ranks: waits for their calls, then frees. The next call on the group starts anew.

        Graphs that captured its calls must not run again.
        """
        self._is_open = False
        self._finalizer.detach()
        self._free()

    def prepare(self, op: AnyOp, dtype: torch.dtype, out_dtype: torch.dtype | None = None) -> None:
        """Compiles and loads an op now, so that its first call need not wait for the GPU. Local."""
        self._require_open()
        self._prepare(bind_op(op, torch.empty(0, dtype=dtype, device=self.device), out_dtype)[0])

    @abc.abstractmethod
    def _prepare(self, binding: Binding) -> None: ...

    @abc.abstractmethod
    def _run(self, call: Call, source: Tensor, out: Tensor) -> None:
        """Runs a call on contiguous tensors, in order with the caller's other work."""

    def _run_group(self, calls: Sequence[tuple[Call, Tensor, Tensor]]) -> None:
        """As `_run` for each, but they may share launches."""
        for each in calls:
            self._run(*each)

    @abc.abstractmethod
    def _start(
        self, task: Callable[[], object], result: Tensor, inputs: Sequence[Tensor | None]
    ) -> "Work":
        """Runs `task`, which makes calls, beside the caller and after its work so far."""

    @abc.abstractmethod
    def _start_with_future(
        self, task: Callable[[], object], result: Tensor
    ) -> torch.futures.Future[Tensor]:
        """As `_start`, for a caller that keeps `result` until it has waited for the future."""

    @abc.abstractmethod
    def _failure(self) -> _c.Error | None: ...

    @abc.abstractmethod
    def _drain(self) -> None:
        """Waits for this rank's calls to end."""

    @abc.abstractmethod
    def _free(self) -> None: ...

    def _require_open(self) -> None:
        if not self._is_open:
            raise ValueError("this communicator is closed; get a new one from redop.communicator")

    def _on_group_collected(self) -> None:
        self._drain()
        self._note_unseen_failure()
        self.close()

    def _note_unseen_failure(self) -> None:
        failure = None if self._has_raised or not self._is_open else self._failure()
        if failure:
            _unseen_failures.append(failure)


class Work(abc.ABC):
    """A call made with `async_op=True`. Leave its tensors alone until after `wait`."""

    __slots__ = ("_rest", "_result")

    def __init__(self, result: Tensor, *rest: Tensor) -> None:
        self._result = result
        self._rest: Sequence[Tensor] = rest

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Makes the current stream wait. With a timeout, or over Gloo, the host waits too."""
        if timeout:
            deadline = time.monotonic() + timeout.total_seconds()
            while not self.is_completed():
                if time.monotonic() > deadline:
                    raise _c.Error(
                        f"the call is still running after {timeout}", _c.Status.TIMED_OUT
                    )
                time.sleep(1e-4)
        self._join()
        return True

    @abc.abstractmethod
    def is_completed(self) -> bool:
        """Whether the call has finished. Raises `redop.Error` if it failed."""

    def result(self) -> list[Tensor]:
        return [self._result, *self._rest]

    @abc.abstractmethod
    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        """A future of `result()`. On a GPU it orders streams, as that of NCCL's work does."""

    @abc.abstractmethod
    def _join(self) -> None: ...


class InlineWork(Work):
    """Stands for a call that was asked to run beside the caller, and ran in order instead."""

    __slots__ = ()

    def is_completed(self) -> bool:
        return True

    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        return ready_future(self.result(), self._result.device)

    def _join(self) -> None:
        pass


def ready_future(value: Any, device: torch.device) -> "torch.futures.Future[Any]":
    """Whoever waits for it on a GPU waits, on their stream, for the current one's work so far."""
    future: torch.futures.Future[Any]
    future = torch.futures.Future(devices=[device] if device.type == "cuda" else None)
    future.set_result(value)
    return future


_communicators: "weakref.WeakSet[Communicator]" = weakref.WeakSet()
_unseen_failures: list[_c.Error] = []


def check_all() -> None:
    for comm in list(_communicators):
        if comm._is_open:
            comm.check()


@atexit.register
def _fail_if_a_failure_went_unseen() -> None:
    """A program whose last call failed has used its NaNs, and must not seem to have succeeded."""
    for comm in list(_communicators):
        comm._note_unseen_failure()
    if _unseen_failures:
        print(f"redop: a collective failed: {_unseen_failures[0]}", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)
