"""A thread that runs tasks in order, for as long as the program can submit them.

An executor will not do: Python shuts it down when the main thread ends, while other threads and
exit handlers still make calls.
"""

import atexit
import contextlib
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future


class Worker:
    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[tuple[Callable[[], object], Future[object]] | None]
        self._tasks = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._has_stopped = False
        self._runner: int | None = None
        self._thread = threading.Thread(target=self._serve, name="redop", daemon=True)
        main = threading.main_thread()
        if main.is_alive() or threading.current_thread() is not main:  # It is no exit handler.
            with contextlib.suppress(RuntimeError):  # Python may allow no more threads.
                self._thread.start()
        _workers.add(self)

    def is_here(self) -> bool:
        """Whether the caller is a task, or a callback of one."""
        return self._runner == threading.get_ident()

    def submit(self, task: Callable[[], object]) -> Future[object]:
        """Without the thread, the caller runs the task. So does a callback, which may wait."""
        done: Future[object] = Future()
        if self.is_here():
            _complete(task, done)
            return done
        with self._lock:
            if self._thread.is_alive() and not self._has_stopped:
                self._tasks.put((task, done))
                return done
            self.stop()
            self._runner = threading.get_ident()
            try:
                _complete(task, done)
            finally:
                self._runner = None
        return done

    def stop(self) -> None:
        """Ends the thread after the tasks so far. Any thread may call this, the worker's too."""
        if not self._has_stopped:
            with self._lock:
                self._has_stopped = True
                self._tasks.put(None)
        if self._thread.is_alive() and not self.is_here():
            self._thread.join()

    def _serve(self) -> None:
        self._runner = threading.get_ident()
        while job := self._tasks.get():
            _complete(*job)
            del job  # It holds tensors, and perhaps the process group.
        self._runner = None


def _complete(task: Callable[[], object], done: Future[object]) -> None:
    try:
        result = task()
    except Exception as error:
        done.set_exception(error)
    else:
        done.set_result(result)


_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Python would end a daemon thread in the middle of a call."""
    for worker in list(_workers):
        worker.stop()
