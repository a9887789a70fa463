import re
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import redop
from ranks import DEVICE, RANK, SIZE, Given, expect, expect_equal, meet
from redop import _groups

LAST = SIZE - 1


@pytest.fixture
def group(monkeypatch):
    """Only its own timeout ends a call on it, until an abort keeps the test from hanging."""
    monkeypatch.delenv("REDOP_TIMEOUT", raising=False)
    group = dist.new_group(backend="nccl" if DEVICE == "cuda" else "gloo")
    comm = redop.communicator(group)
    last_resort = threading.Timer(20, comm.abort)
    last_resort.start()
    yield group
    last_resort.cancel()
    meet()
    comm.close()
    dist.destroy_process_group(group)


def shorten_timeout(group):
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    meet()
    set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    set_timeout(timedelta(seconds=1), group)


def failure_of(call):
    try:
        call()
        redop.synchronize()
    except RuntimeError as error:
        return error
    return None


def is_timeout(error):
    """Once the first rank has given up, Gloo tells the others that it has gone."""
    status = getattr(error, "status", None)
    return status is redop.Status.TIMED_OUT or (
        DEVICE == "cpu" and status is redop.Status.TRANSPORT
    )


def test_a_missing_rank_fails_a_call_in_the_groups_timeout(group):
    tensor = torch.ones(8, device=DEVICE)
    redop.all_reduce(tensor, group=group)
    shorten_timeout(group)
    error = None if RANK == LAST else failure_of(lambda: redop.all_reduce(tensor, group=group))
    expect(RANK == LAST or (is_timeout(error) and tensor.isnan().all()), error)


def test_a_missing_rank_fails_a_backward_pass_in_the_groups_timeout(group):
    model = DistributedDataParallel(Given(8), process_group=group)
    redop.enable_ddp(model)
    gradient = torch.ones_like(model.module.weight)
    model(gradient).backward()
    loss = model(gradient)
    shorten_timeout(group)
    error = None if RANK == LAST else failure_of(loss.backward)
    later = None if RANK == LAST else failure_of(redop.communicator(group).check)
    expect(RANK == LAST or (error and is_timeout(later)), (error, later))


def test_a_missing_rank_fails_set_up_in_the_groups_timeout():
    if DEVICE == "cuda":
        pytest.skip("on NCCL it is PyTorch's watchdog that acts, and it ends the process")
    group = dist.new_group(backend="gloo")
    shorten_timeout(group)
    error = None if RANK == LAST else failure_of(lambda: redop.communicator(group))
    expect(RANK == LAST or re.search("Timed out|by peer", str(error)), error)


@pytest.mark.parametrize("through", ["group", "backend"])
def test_aborting_a_group_ends_its_calls(through):
    group = dist.new_group(backend="nccl" if DEVICE == "cuda" else "gloo")
    comm = redop.communicator(group)
    tensor = torch.ones(8, device=DEVICE)
    waits = DEVICE == "cuda" and RANK != LAST  # Gloo's own calls cannot be aborted either.
    if waits:
        redop.all_reduce(tensor, group=group)
    meet()
    last_resort = threading.Timer(20, comm.abort)
    last_resort.start()
    (group if through == "group" else group._get_backend(tensor.device)).abort()
    was_prompt = last_resort.is_alive()
    last_resort.cancel()
    error = failure_of(comm.check) if not waits or tensor.isnan().all() else None
    comm.close()
    dist.destroy_process_group(group)
    expect(was_prompt and getattr(error, "status", None) is redop.Status.ABORTED, error)


def test_a_mismatch_is_named_and_the_group_can_start_anew(group):
    tensor = torch.ones(8, device=DEVICE)
    error = failure_of(lambda: redop.all_reduce(tensor, "avg" if RANK else "sum", group))
    expect("differ in their op" in str(error) and tensor.isnan().all(), error)
    redop.communicator(group).close()
    redop.all_reduce(tensor.fill_(1), group=group)
    expect_equal(tensor, torch.full_like(tensor, SIZE))
    redop.communicator(group).close()


def test_a_group_whose_store_has_served_another():
    """torchrun's store outlives a destroyed group, and a new one gets the same name."""
    group = dist.new_group(backend="gloo", timeout=timedelta(seconds=20))
    redop.communicator(group).close()
    del _groups._of_group[group]
    meet()
    tensor = torch.ones(8, device="cpu")
    error = failure_of(lambda: redop.all_reduce(tensor, group=group))
    expect(error is None and tensor.eq(SIZE).all(), error)
