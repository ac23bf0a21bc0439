"""The processes that share one run. Only rank zero accesses its directory."""

import atexit
import os
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import torch
from pytorch_lightning.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from torch import distributed

from octant_cnn.errors import EXPECTED_ERRORS, InputError, RunError

RANK_ZERO_TIMEOUT = timedelta(days=30)  # it may be waiting for another run's lock
FAILURE_TIMEOUT = timedelta(seconds=60)


def _detect_launcher() -> SLURMEnvironment | TorchElasticEnvironment | None:
    """What started this process as one of several, if anything did."""
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    # A batch script and an interactive shell see the count of tasks too, but are one process.
    in_step = "SLURM_STEP_ID" in os.environ and SLURMEnvironment.detect()
    if not in_step or int(os.environ["SLURM_NTASKS"]) == 1:
        return None
    if "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise InputError("srun: give --ntasks-per-node, which Lightning needs, and not --ntasks")
    return SLURMEnvironment(auto_requeue=False)


class _ProcessGroups(NamedTuple):
    """Gloo process groups, separate from the DDP group, each with its own timeout."""

    results: Any
    failures: Any


@cache
def _get_process_groups() -> _ProcessGroups:
    return _ProcessGroups(
        distributed.new_group(backend="gloo", timeout=RANK_ZERO_TIMEOUT),
        distributed.new_group(backend="gloo", timeout=FAILURE_TIMEOUT),
    )


class DistributedContext:
    """Joins the other processes under torchrun or srun. Otherwise `world_size` is 1."""

    def __init__(self) -> None:
        self.launcher = launcher = _detect_launcher()
        self.world_size = launcher.world_size() if launcher else 1
        self.is_rank_zero = launcher is None or launcher.global_rank() == 0
        self.node_count = 1
        if launcher is None or self.world_size == 1:
            return
        self.node_count = int(
            os.environ.get("GROUP_WORLD_SIZE") or os.environ.get("SLURM_NNODES") or 1
        )
        if not distributed.is_initialized():
            os.environ.update(
                MASTER_ADDR=launcher.main_address, MASTER_PORT=str(launcher.main_port)
            )
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            try:
                distributed.init_process_group(
                    backend, rank=launcher.global_rank(), world_size=self.world_size
                )
            except distributed.DistError as error:
                cause = str(error).partition("\n")[0]
                raise RunError(
                    f"init_process_group failed (world_size={self.world_size}, "
                    f"MASTER_ADDR={launcher.main_address}): {cause}"
                ) from error
            atexit.register(distributed.destroy_process_group)
        _get_process_groups()

    def run_on_rank_zero[Result](self, step: Callable[[], Result]) -> Result:
        """Run `step` on rank zero, and return its result or raise its error in all processes."""
        if self.world_size == 1:
            return step()
        outcome: list[Any] = [None, None]
        if self.is_rank_zero:
            try:
                outcome[0] = step()
            except EXPECTED_ERRORS as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, src=0, group=_get_process_groups().results)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def have_all_failed(self) -> bool:
        """For a process that has failed: whether all the others did, and so stay synchronised."""
        try:
            distributed.all_reduce(torch.zeros(1), group=_get_process_groups().failures)
        except RuntimeError:
            return False
        return True


def is_connection_error(error: Exception) -> bool:
    # Gloo raises plain RuntimeErrors, which name the location in its source.
    return isinstance(error, distributed.DistError) or "gloo/transport" in str(error)
