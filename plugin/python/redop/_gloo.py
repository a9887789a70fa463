"""Collectives where there is no NCCL: Gloo moves the bytes, and the CPU fold does the arithmetic.

Calls run in order on one thread, over a private group, so they never mix with the program's own.
"""

import concurrent.futures
import ctypes
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _c
from ._comm import REDUCE, REDUCE_SCATTER, Call, Communicator, Work
from ._op import Binding, bind
from ._placement import node_identity, pinned_group, wire_group
from ._tensors import argument_bytes, as_op, bind_op
from ._worker import Worker

_SIGNED = ("collective", "root", "type", "output size", "op", "count", "wire", "REDOP_WIRE_GROUP")
# After what must be equal come the rank's node and its argument.
_SIGNATURE = struct.Struct(f"{len(_SIGNED)}qq{_c.MAX_ARGS_BYTES}s")
_WIRE_BLOCK = 32


class GlooCommunicator(Communicator):
    def __init__(
        self, group: dist.ProcessGroup, device: torch.device, backend: Any, carrier: Any
    ) -> None:
        self._carrier = carrier
        self._worker = Worker()
        self._error: tuple[str, _c.Status] | None = None
        self._path = "none"
        self._node, self._pinned_group = node_identity(), pinned_group()
        super().__init__(group, device, backend)

    @property
    def last_path(self) -> str:
        self._require_open()
        return self._path

    def abort(self) -> None:
        self._require_open()
        self._has_raised = True
        self._fail(f"rank {self.rank} aborted the communicator", _c.Status.ABORTED)

    def _prepare(self, binding: Binding) -> None:
        """Binding an op has already compiled its CPU fold."""

    def _run(self, call: Call, source: Tensor, out: Tensor) -> None:
        if not self._worker.is_here():
            self._start(lambda: self._run(call, source, out), out, ()).wait()
            return
        collective, *_, root = call
        receives = collective != REDUCE or root == self.rank
        try:
            if not self._error:
                result = self._exchange(call, source, out.dtype)
                if receives:
                    _bytes(out).copy_(result)
        except _c.Error as error:
            self._fail(str(error), error.status)
        except RuntimeError as error:
            is_late = "timed out" in str(error).lower()
            self._fail(str(error), _c.Status.TIMED_OUT if is_late else _c.Status.TRANSPORT)
        if failure := self._failure():
            if receives:
                _bytes(out).fill_(0xFF)
            raise failure

    def _exchange(self, call: Call, source: Tensor, dtype: torch.dtype) -> Tensor:
        """Each rank folds one shard. Returns the bytes of this rank's result."""
        self._carrier.set_timeout(self._options._timeout)
        binding = self._agree(call, source, dtype)
        self._path = "gloo"
        collective, op, _, elements, _ = call
        scatters = collective == REDUCE_SCATTER
        total = elements * (self.size if scatters else 1)
        shard = -(-total // self.size)
        if not scatters and as_op(op).wire == "int8":  # Blocks count from the buffer's start.
            shard += -shard % _WIRE_BLOCK
        counts = [max(0, min(shard, total - rank * shard)) for rank in range(self.size)]
        own = counts[self.rank]

        parts = _new_bytes(self.size, own * binding.input_size)
        sent = [count * binding.input_size for count in counts]
        received = [own * binding.input_size] * self.size
        self._carrier.alltoall_base(parts.view(-1), _bytes(source).cpu(), received, sent).wait()
        folded = _new_bytes(shard * binding.output_size)
        pointers = (ctypes.c_void_p * self.size)(*[part.data_ptr() for part in parts])
        _c.call("redop_fold_host", binding.handle, pointers, self.size, folded.data_ptr(), own)
        return folded if scatters else self._gather(folded).view(-1)[: total * binding.output_size]

    def _agree(self, call: Call, source: Tensor, dtype: torch.dtype) -> Binding:
        """Compares the ranks' calls, and binds the op to all their arguments."""
        collective, any_op, binding, count, root = call
        op = as_op(any_op)
        argument = argument_bytes(op, source)
        name = zlib.crc32(op.name.encode(), len(argument))
        facts = (collective, root, binding.type_id, binding.output_size, name, count)
        is_coded = op.wire == "int8"
        signature = _SIGNATURE.pack(*facts, is_coded, self._pinned_group, self._node, argument)
        packed = torch.frombuffer(bytearray(signature), dtype=torch.uint8)
        everyones = [_SIGNATURE.unpack(bytes(row)) for row in self._gather(packed).tolist()]
        for rank, theirs in enumerate(everyones):
            for field, first, other in zip(_SIGNED, everyones[0], theirs, strict=False):
                if first != other:
                    raise _c.Error(
                        f"rank 0 and rank {rank} differ in their {field}; all ranks must make the "
                        "same calls in the same order",
                        _c.Status.MISMATCH,
                    )
        if argument:
            arguments = [theirs[-1][: len(argument)] for theirs in everyones]
            for_all = op.with_argument(arguments if len(set(arguments)) > 1 else argument)
            binding = bind_op(for_all, source, dtype)[0]
        if not is_coded:
            return binding
        group = self._pinned_group or wire_group([theirs[-2] for theirs in everyones])
        return bind(*binding.recipe, (group, collective == REDUCE_SCATTER))

    def _gather(self, own: Tensor) -> Tensor:
        rows = _new_bytes(self.size, len(own))
        if len(own):
            self._carrier.allgather([list(rows)], [own]).wait()
        return rows

    def _start(
        self, task: Callable[[], object], result: Tensor, inputs: Sequence[Tensor | None]
    ) -> "_ThreadWork":
        self.check()
        stream = torch.cuda.current_stream(self.device) if self.device.type == "cuda" else None
        inputs_ready = stream.record_event() if stream else None

        def run() -> None:
            with torch.inference_mode():  # The caller may be in it, and a thread inherits no mode.
                if inputs_ready:
                    inputs_ready.synchronize()
                task()
                if inputs_ready:
                    torch.cuda.current_stream(self.device).synchronize()

        return _ThreadWork(result, self, self._worker.submit(run))

    def _start_with_future(
        self, task: Callable[[], object], result: Tensor
    ) -> torch.futures.Future[Tensor]:
        return self._start(task, result, ())._future_of(result)

    def _fail(self, message: str, status: _c.Status) -> None:
        self._error = self._error or (message, status)

    def _failure(self) -> _c.Error | None:
        return _c.Error(*self._error) if self._error else None

    def _drain(self) -> None:
        self._worker.submit(object).result()

    def _free(self) -> None:
        self._worker.stop()
        self._carrier = None


class _ThreadWork(Work):
    __slots__ = ("_comm", "_done")

    def __init__(
        self, result: Tensor, comm: Communicator, done: "concurrent.futures.Future[Any]"
    ) -> None:
        super().__init__(result)
        self._comm = comm
        self._done = done

    def is_completed(self) -> bool:
        return self._done.done() and self.wait()

    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        return self._future_of(self.result())

    def _future_of(self, value: Any) -> "torch.futures.Future[Any]":
        ended: torch.futures.Future[None] = torch.futures.Future()
        self._done.add_done_callback(lambda _: ended.set_result(None))
        # C++ code that waits sees an error from a callback, but not one from set_exception.
        return ended.then(lambda _: self.wait() and value)

    def _join(self) -> None:
        if error := self._done.exception():
            self._comm._has_raised = True
            raise error


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def _new_bytes(*size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu")
