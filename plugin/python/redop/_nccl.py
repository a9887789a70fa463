"""The C library's communicator on a group's ncclComm_t, with a side stream for overlap."""

import atexit
import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from . import _c
from ._comm import ALL_REDUCE, REDUCE, REDUCE_SCATTER, Call, Communicator, Work, ready_future
from ._op import Binding
from ._tensors import raw_stream

_FUNCTIONS = {
    ALL_REDUCE: _c.function("redop_allreduce"),
    REDUCE: _c.function("redop_reduce"),
    REDUCE_SCATTER: _c.function("redop_reduce_scatter"),
}
# Set-up loads a kernel for these. Loading a quicker one would make a call wait for the device.
_PRELOADED = {"sum", "prod", "min", "max", "minmax", "premulsum", "sumpostdiv", "avg", "copy"}
_SECONDS_TO_CLOSE_AT_EXIT = 5


class NcclCommunicator(Communicator):
    def __init__(self, group: dist.ProcessGroup, device: torch.device, backend: Any) -> None:
        self.gpu: int = device.index
        self._handle = ctypes.c_void_p()
        with torch.cuda.device(device):
            nccl = _connect(group, device, backend)
            config = backend.options.config
            options = _c.CommOptions(nccl_config=config.unsafe_get_ptr())
            _c.call("redop_comm_create_nccl_from", self._handle, nccl, options)
        self._lock = threading.RLock()  # The library takes one thread at a time.
        self._handle_lock = threading.RLock()  # Abort must not wait for that thread.
        # The priority is high because other ranks' blocks spin until this rank's have started.
        self._side = torch.cuda.Stream(device, priority=-1)
        self._inputs_ready = torch.cuda.Event()
        self._streams: dict[int, torch.cuda.Stream] = {}
        self._registered: dict[int, object] = {}
        self._prepared: set[tuple[str, int, int]] = set()
        super().__init__(group, device, backend)
        self._follow_timeout()

    @property
    def last_path(self) -> str:
        with self._lock:
            self._require_open()
            return str(_c.function("redop_comm_last_path")(self._handle).decode())

    def abort(self) -> None:
        with self._handle_lock:
            self._require_open()
            self._has_raised = True
            _c.call("redop_comm_abort", self._handle)

    def _follow_timeout(self) -> None:
        self._timeout = self._options._timeout
        _c.call("redop_comm_set_timeout", self._handle, self._timeout.total_seconds())

    def _prepare(self, binding: Binding) -> None:
        with self._lock:
            _c.call("redop_comm_prepare", self._handle, binding.handle)
            self._prepared.add(_key(binding))

    def _run(self, call: Call, source: Tensor, out: Tensor) -> None:
        collective, _, binding, count, root = call
        buffers = (source.data_ptr(), out.data_ptr(), count, binding.type_id, binding.handle)
        if collective == REDUCE:
            buffers += (root,)  # type: ignore[assignment]
        with self._lock:
            self._get_ready(binding)
            status = _FUNCTIONS[collective](*buffers, self._handle, raw_stream(self.gpu))
        if status:
            self._raise(status)

    def _run_group(self, calls: Sequence[tuple[Call, Tensor, Tensor]]) -> None:
        with self._lock:
            for (_, _, binding, _, _), _, _ in calls:
                self._get_ready(binding)
            _c.call("redop_group_start")
            try:
                super()._run_group(calls)
            finally:  # After a refusal, the end runs nothing and returns that error.
                if status := _c.function("redop_group_end")():
                    self._raise(status)

    def _get_ready(self, binding: Binding) -> None:
        if self._options._timeout != self._timeout:
            self._follow_timeout()
        if binding.name not in _PRELOADED and _key(binding) not in self._prepared:
            self._prepare(binding)

    def _raise(self, status: int) -> NoReturn:
        error = _c.last_error(status)
        self._has_raised = self._failure() is not None
        raise error

    def _start(
        self, task: Callable[[], object], result: Tensor, inputs: Sequence[Tensor | None]
    ) -> Work:
        done = torch.cuda.Event()
        self._beside(task)
        done.record(self._side)
        # The allocator must not reuse them early, even if nobody ever waits for the work.
        result.record_stream(self._side)
        for tensor in inputs:
            if tensor is not None and tensor is not result:
                tensor.record_stream(self._side)
        return _StreamWork(result, self, done)

    def _start_with_future(
        self, task: Callable[[], object], result: Tensor
    ) -> torch.futures.Future[Tensor]:
        def run() -> torch.futures.Future[Tensor]:
            task()
            return ready_future(result, self.device)

        return self._beside(run)

    def _beside(self, task: Callable[[], Any]) -> Any:
        """Runs `task` on the side stream, after what the current one has been given so far."""
        with self._lock:
            self._inputs_ready.record(self._current_stream())
            self._inputs_ready.wait(self._side)
            with self._side:
                return task()

    def _current_stream(self) -> torch.cuda.Stream:
        handle = raw_stream(self.gpu)
        if handle not in self._streams:
            self._streams[handle] = torch.cuda.current_stream(self.gpu)
        return self._streams[handle]

    def _failure(self) -> _c.Error | None:
        with self._handle_lock:
            status = self._handle and _c.function("redop_comm_status")(self._handle)
        return _c.last_error(status) if status else None

    def _drain(self) -> None:
        with self._lock:
            _c.call("redop_comm_drain", self._handle)

    def _free(self) -> None:
        with self._lock:
            with self._handle_lock:
                handle, self._handle = self._handle, ctypes.c_void_p()
            _c.call("redop_comm_destroy", handle)
            self._registered.clear()

    def _on_group_collected(self) -> None:
        if _c.function("redop_comm_is_fused")(self._handle):
            super()._on_group_collected()
            return
        # NCCL may wait for the other ranks to close too, and they collect garbage at other times.
        closing = threading.Thread(None, super()._on_group_collected, "redop closing", daemon=True)
        closing.start()
        atexit.register(closing.join, _SECONDS_TO_CLOSE_AT_EXIT)


class _StreamWork(Work):
    __slots__ = ("_comm", "_done")

    def __init__(self, result: Tensor, comm: NcclCommunicator, done: torch.cuda.Event) -> None:
        self._result, self._rest = result, ()
        self._comm = comm
        self._done = done

    def is_completed(self) -> bool:
        if not self._done.query():
            return False
        if self._comm._is_open:
            self._comm.check()
        return True

    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        with torch.cuda.stream(self._comm._side):
            return ready_future(self.result(), self._comm.device)

    def _join(self) -> None:
        self._done.wait(self._comm._current_stream())


def _key(binding: Binding) -> tuple[str, int, int]:
    return binding.name, binding.type_id, binding.output_size


def _connect(group: dist.ProcessGroup, device: torch.device, backend: Any) -> int:
    """The group's ncclComm_t, once every rank has arrived."""
    if not hasattr(backend, "_comm_ptr"):
        raise RuntimeError(
            "this PyTorch does not give out its NCCL communicator; use 2.11 or later"
        )
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "redop cannot set a group up during graph capture; "
            "call redop.communicator(group) on all ranks first"
        )
    # PyTorch connects on first use. Its own call also puts a missing rank under its own timeout.
    work: Any = dist.all_reduce(torch.zeros(1, device=device), group=group, async_op=True)
    work.wait(backend.options._timeout)
    return int(backend._comm_ptr())
