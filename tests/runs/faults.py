"""Fault injection. Each fault is called in the run's process, before the command."""

import ctypes
import io
import itertools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from datetime import timedelta
from functools import partial, wraps
from pathlib import Path

import torch

from octant_cnn.cli import sweep_job
from octant_cnn.runs import distributed
from octant_cnn.tasks.base import Task

REQUEUED_STATUS = 77


def fault(function):
    """Make a call of `function` return a picklable callable that injects the fault."""

    @wraps(function)
    def prepare(*arguments):
        return partial(_inject_fault, prepare, arguments)

    return prepare


def _inject_fault(prepare, arguments):
    prepare.__wrapped__(*arguments)


def before_call(owner, name, call_number, action):
    """Call `action` before call `call_number` (from 1) of `owner.name`, with its arguments."""
    original, calls = getattr(owner, name), itertools.count(1)

    @wraps(original)
    def count_call(*arguments, **options):
        if next(calls) == call_number:
            action(*arguments)
        return original(*arguments, **options)

    setattr(owner, name, count_call)


def _kill_self(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@fault
def send_signal_at(hook, call_number, signal_number=signal.SIGKILL):
    """The signal goes to the whole process group, as one from a terminal or a scheduler does."""
    before_call(Task, hook, call_number, lambda *_: os.killpg(0, signal_number))


@fault
def send_suppressed_signal_at(hook, call_number, signal_number):
    def suppress_signal(*_):
        try:  # noqa: SIM105
            signal.raise_signal(signal_number)
        except KeyboardInterrupt:
            pass

    before_call(Task, hook, call_number, suppress_signal)


@fault
def send_signal_in_finalizer(signal_number):
    """The signal arrives during the garbage collection after the first job of a sweep."""

    class Finalized:
        def __del__(self):
            signal.raise_signal(signal_number)

    before_call(sweep_job.JobOutcome, "write", 1, lambda *_: Finalized())


@fault
def terminate_process_tree_at(hook, call_number):
    """SIGTERM from another process, as from a scheduler. A loader worker ignores its parent's."""

    def terminate(*_):
        process_ids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
        subprocess.run(["sh", "-c", f"kill {' '.join(map(str, process_ids))}"], check=True)

    before_call(Task, hook, call_number, terminate)


def install_requeue_handlers():
    """As submitit does: SIGTERM is bypassed, and SIGUSR2 requeues the job and exits."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit(REQUEUED_STATUS))


@fault
def raise_error_at(hook, call_number, error):
    def fail(*_):
        raise error

    before_call(Task, hook, call_number, fail)


@fault
def pause_at(hook, call_number, gate):
    """Create the file `gate`, and continue once it is deleted."""

    def pause(*_):
        gate.touch()
        while gate.exists():
            time.sleep(0.02)

    before_call(Task, hook, call_number, pause)


@fault
def kill_after(seconds):
    """Kill after `seconds` of CPU time, which is independent of the machine's load."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


@fault
def kill_during_save(call_number, fraction):
    save = torch.save

    def write_part(content, file):
        save(content, buffer := io.BytesIO())
        file.write(buffer.getvalue()[: int(fraction * buffer.tell())])
        file.flush()
        _kill_self()

    before_call(torch, "save", call_number, write_part)


@fault
def kill_before_rename(call_number):
    before_call(os, "replace", call_number, _kill_self)


@fault
def record_work(file):
    """Write the CPU time so far and the count of written files to `file`."""
    replace, calls = os.replace, itertools.count(1)

    def record(*arguments):
        replace(*arguments)
        file.write_text(f"{time.process_time()} {next(calls)}")

    os.replace = record


@fault
def fill_disk_at(step):
    """From `step` on, a write fails after the first 100 kB of a checkpoint."""
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, 100_000))
    before_call(Task, "training_step", step, lambda *_: limit())


@fault
def make_read_only_at(step, directory):
    before_call(Task, "training_step", step, lambda *_: directory.chmod(0o555))


def drop_privileges():
    """Without its capabilities, root too must obey the permissions of files."""
    if os.geteuid() == 0 and sys.platform == "linux":
        header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, no_capabilities) == 0


@fault
def inject_nan_at(step, key):
    def set_nan(task, batch, index):
        batch[key][0, 0] = torch.nan

    before_call(Task, "training_step", step, set_nan)


@fault
def forbid_import(name):
    assert name not in sys.modules
    sys.modules[name] = None


def spawn_workers():
    multiprocessing.set_start_method("spawn", force=True)


@fault
def record_writes(file):
    """List in `file` what the process writes."""
    replace = os.replace

    def record(source, target):
        with file.open("a") as names:
            print(Path(target), file=names)
        replace(source, target)

    file.touch()
    os.replace = record


@fault
def record_after_hook(hook, file, measure):
    """Add a line with `measure(task)` to `file` after each call of a hook."""
    original = getattr(Task, hook)

    @wraps(original)
    def record(task, *arguments):
        result = original(task, *arguments)
        with file.open("a") as lines:
            print(measure(task), file=lines)
        return result

    setattr(Task, hook, record)


def shorten_failure_timeout():
    distributed.FAILURE_TIMEOUT = timedelta(seconds=1)


@fault
def train_on_fixed_batch(file):
    """Train on the same global batch at any world size, and save its gradient to `file`."""

    def replace_batch(task, batch, index):
        generator, world_size = torch.Generator().manual_seed(0), task.trainer.world_size
        batch["xyz"] = torch.randn(8, 128, 3, generator=generator)[task.global_rank :: world_size]
        batch["label"] = torch.arange(8)[task.global_rank :: world_size]
        for module in task.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0

    def save_gradient(task, optimizer):
        torch.save(torch.cat([p.grad.flatten() for p in task.parameters()]), file)

    before_call(Task, "training_step", 1, replace_batch)
    before_call(Task, "on_before_optimizer_step", 1, save_gradient)
