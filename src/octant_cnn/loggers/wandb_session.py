"""Starting, continuing and finishing a wandb run. No error of wandb escapes."""

import json
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from octant_cnn.io.atomic import write_json, write_text
from octant_cnn.io.hashing import hash_values

if TYPE_CHECKING:
    import wandb

log = logging.getLogger(__name__)

_LOGIN_TIMEOUT, _FINISH_TIMEOUT, _SERVICE_GRACE_PERIOD = 60, 120, 30  # seconds


class WandbDestination(NamedTuple):
    """A directory, and where in wandb it goes. Each destination has a wandb run of its own."""

    directory: Path
    entity: str | None
    project: str | None
    group: str

    @property
    def id_file(self) -> Path:
        agent_run_id = os.environ.get("WANDB_SWEEP_ID") and os.environ.get("WANDB_RUN_ID")
        key = hash_values(self.entity, self.project, self.group, agent_run_id)
        return self.directory / "wandb" / f"{key}.id"

    @property
    def sent_marker(self) -> Path:
        return self.id_file.with_suffix(".sent")

    @property
    def progress_file(self) -> Path:
        """The next step and the offline segments, as they were when a session last finished."""
        return self.id_file.with_suffix(".json")

    @property
    def records_directory(self) -> Path:
        return Path(os.environ.get("WANDB_DIR") or self.directory)

    def has_received(self, revision: str) -> bool:
        """Whether the last session to send everything had this `revision`."""
        marker = self.sent_marker
        return marker.exists() and marker.read_text(encoding="utf-8") == revision

    def list_offline_segments(self) -> list[Path]:
        run_id = self.id_file.read_text(encoding="utf-8")
        return sorted(self.records_directory.glob(f"wandb/offline-run-*-{run_id}*"))


class WandbSession:
    """An open run, whose history already has `step` rows. After one failure it sends no more."""

    def __init__(self, run: "wandb.Run", step: int) -> None:
        self.run, self.step, self.has_failed = run, step, False

    def send(self, action: Callable[[], None]) -> None:
        try:
            if not self.has_failed:
                action()
        except Exception as error:
            self.has_failed = True
            _warn_of_failure(error)

    def log_row(self, row: dict[str, Any]) -> None:
        self.run.log(row, step=self.step, commit=True)
        self.step += 1


def _rewind_offline_run(destination: WandbDestination) -> int:
    """The step at which the next offline segment starts, which wandb does not keep track of.

    It is unknown how much a killed process wrote, so its segment is deleted and written again.
    """
    path = destination.progress_file
    progress: Any = json.loads(path.read_bytes()) if path.exists() else {"step": 0, "segments": []}
    for segment in destination.list_offline_segments():
        if segment.name not in progress["segments"]:
            shutil.rmtree(segment)
    return progress["step"]


def _start_session(destination: WandbDestination, options: dict[str, Any]) -> WandbSession:
    import wandb

    if not (id_file := destination.id_file).exists():
        destination.progress_file.unlink(missing_ok=True)
        write_text(id_file, os.urandom(8).hex())
    ambient = wandb.setup().settings  # from the environment, and from `wandb offline`
    offline_step = _rewind_offline_run(destination) if ambient.mode in ("offline", "dryrun") else 0
    location: dict[str, Any] = {
        "project": destination.project,
        "entity": destination.entity,
        "id": id_file.read_text(encoding="utf-8"),
        "resume": "allow",
    }
    run = wandb.init(
        **({} if ambient.sweep_id else location),  # an agent has chosen these
        **{key: value for key, value in options.items() if value},  # WANDB_TAGS is the default
        group=destination.group,
        dir=destination.records_directory,
        settings=wandb.Settings(
            console="off",
            quiet=True,
            finish_timeout=ambient.finish_timeout or _FINISH_TIMEOUT,
            finish_timeout_raises=True,
        ),
    )
    return WandbSession(run, run.step if run.resumed else offline_step)


def _start_or_replace_session(
    destination: WandbDestination, options: dict[str, Any]
) -> WandbSession:
    import wandb

    try:
        return _start_session(destination, options)
    except wandb.Error as error:
        # The server answers "run ID was previously created and deleted; try a new run id".
        if "deleted" not in str(error):
            raise
    log.warning("wandb: the run was deleted on the server; logging all epochs under a new id")
    destination.id_file.unlink()
    return _start_session(destination, options)


def _finish_run(run: "wandb.Run", exit_code: int) -> None:
    """`run.finish()` waits without a timeout for wandb's service, which alone limits the upload."""
    completion = Future[None]()

    def finish() -> None:
        try:
            completion.set_result(run.finish(exit_code=exit_code))
        except Exception as error:
            completion.set_exception(error)

    timeout = run.settings.finish_timeout + _SERVICE_GRACE_PERIOD
    thread = threading.Thread(target=finish, daemon=True)
    thread.start()
    thread.join(timeout)
    if not completion.done():
        raise TimeoutError(f"run.finish() did not return within {timeout:g} s")
    completion.result()


def _warn_of_failure(error: Exception) -> None:
    cause = str(error).partition("\n")[0] or type(error).__name__
    log.warning(
        "wandb failed: %s\nThe run continues without it. The same command sends it again; "
        "WANDB_MODE=offline needs no server.",
        cause,
    )


def configure_wandb() -> None:
    """Turn off error reports, and limit the wait for a key. Call it before importing wandb."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_LOGIN_TIMEOUT", str(_LOGIN_TIMEOUT))


@contextmanager
def open_wandb_session(
    destination: WandbDestination, revision: str, **options: Any
) -> Iterator[WandbSession | None]:
    """The destination's run, started or continued with `wandb.init`'s `options`, or else None.

    It is finished on failure too. After a success, the destination has received `revision`.
    """
    configure_wandb()
    session = None
    try:
        session = _start_or_replace_session(destination, options)
    except Exception as error:
        _warn_of_failure(error)
    if session is None:
        yield None
        return
    exit_code = 1
    try:
        yield session
        exit_code = 0
    finally:
        try:
            _finish_run(session.run, exit_code)
            if not (session.has_failed or session.run.disabled):
                segments = [segment.name for segment in destination.list_offline_segments()]
                write_json(destination.progress_file, {"step": session.step, "segments": segments})
                if not exit_code:
                    write_text(destination.sent_marker, revision)
        except Exception as error:
            _warn_of_failure(error)
