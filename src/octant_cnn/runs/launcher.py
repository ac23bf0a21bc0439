"""Starting a run in this process, or in one process for each device."""

import logging
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any

import torch

from octant_cnn.errors import EXPECTED_ERRORS, InputError, RunError, format_error
from octant_cnn.runs.distributed import DistributedContext, is_connection_error
from octant_cnn.signals import (
    StopSignal,
    defer_failure_until_requeue,
    handle_stop_signals,
    has_external_sigterm_handler,
    preserve_signal_handlers,
    raise_if_interrupted,
)

_PROCESS_DIED_MESSAGE = "a process of the run died; the same command resumes it"


def _count_processes(trainer: dict[str, Any]) -> int:
    devices = trainer.get("devices", 1)
    if devices in ("auto", -1):
        on_gpus = trainer.get("accelerator", "auto") in ("auto", "gpu", "cuda")
        return max(1, torch.cuda.device_count() * on_gpus)
    count = len(devices) if isinstance(devices, list) else devices
    if not isinstance(count, int) or count < 1:
        raise InputError(f"trainer.devices={devices}: expected auto, a count or a list of GPUs")
    return count


def _run_distributed[Result](job: Callable[[], Result], context: DistributedContext) -> Result:
    """An error of all processes propagates. Any other exits, so that no process waits."""
    try:
        return job()
    except Exception as error:
        raise_if_interrupted()
        if is_connection_error(error):
            sys.exit(f"error: {_PROCESS_DIED_MESSAGE}")
        if context.have_all_failed():
            raise
        if not isinstance(error, EXPECTED_ERRORS):
            traceback.print_exc()
        sys.exit(f"error: {format_error(error)}")


def _run_worker[Result](
    job: Callable[[], Result], prepare: Callable[[], None], thread_count: int
) -> Result | Exception:
    prepare()
    torch.set_num_threads(thread_count)
    try:
        with handle_stop_signals():
            return _run_distributed(job, DistributedContext())
    except EXPECTED_ERRORS as error:
        return error
    except StopSignal as stop:
        sys.exit(stop.status)
    except Exception:
        traceback.print_exc()
        sys.exit(1)


@defer_failure_until_requeue()
def run_on_each_device[Result](
    job: Callable[[], Result], trainer: dict[str, Any], prepare: Callable[[], None]
) -> Result:
    """Run `job`, which must pickle, once for each device that `trainer` names on this machine.

    This is torchrun, called from Python. Lightning's own launcher would have every process replay
    a whole sweep. New processes call `prepare` first.
    """
    if (context := DistributedContext()).world_size > 1:
        return _run_distributed(job, context)
    if trainer.get("num_nodes", 1) != 1:
        raise InputError("trainer.num_nodes: start a run on several machines with torchrun or srun")
    if (count := _count_processes(trainer)) == 1:
        return job()
    result = _launch_workers(count, job, prepare, max(1, torch.get_num_threads() // count))
    if isinstance(result, Exception):
        raise result
    return result


def _launch_workers(count: int, *arguments: Any) -> Any:
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    # They would report each signal and each failure again, with a traceback.
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("torch.distributed.elastic", "torch.multiprocessing")):
            logging.getLogger(name).setLevel(logging.CRITICAL)
    signal_names = ["SIGINT", "SIGHUP", "SIGQUIT"]
    if not has_external_sigterm_handler():
        signal_names.append("SIGTERM")
    with tempfile.TemporaryDirectory() as logs, preserve_signal_handlers():
        config = LaunchConfig(
            min_nodes=1,
            max_nodes=1,
            nproc_per_node=count,
            run_id=os.urandom(4).hex(),
            rdzv_backend="c10d",
            rdzv_endpoint="127.0.0.1:0",
            local_addr="127.0.0.1",
            max_restarts=0,
            logs_specs=DefaultLogsSpecs(logs),
            signals_to_handle=",".join(signal_names),
        )
        try:
            return elastic_launch(config, _run_worker)(*arguments)[0]
        except SignalException as stop:
            raise StopSignal(stop.sigval) from None
        except ChildFailedError as error:
            raise RunError(_PROCESS_DIED_MESSAGE) from error
