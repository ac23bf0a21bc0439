"""`octant-train`, and `python -m src.train` in the checkout."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from octant_cnn.cli.checkpoint_arguments import allow_local_imports
from octant_cnn.cli.guard import enable_console_logging, exit_on_error, report_errors
from octant_cnn.cli.sweep import translate_launcher_errors
from octant_cnn.cli.sweep_job import run_sweep_job
from octant_cnn.runs.config import CONFIG_DIR, translate_config_error
from octant_cnn.runs.explicit_keys import record_explicit_keys
from octant_cnn.runs.job import JobContext
from octant_cnn.runs.overrides import prepare_overrides

if TYPE_CHECKING:
    from octant_cnn.runs.training import Outcome


def _run_config(
    config: DictConfig, overrides: Sequence[str], context: JobContext
) -> "Outcome | None":
    # Imported late, so that --help and a mistyped key need not wait for torch.
    from octant_cnn.runs.checks import check_config
    from octant_cnn.runs.launcher import run_on_each_device
    from octant_cnn.runs.measuring import measure
    from octant_cnn.runs.run_config import RunConfig
    from octant_cnn.runs.training import find_version1_config, train

    record_explicit_keys(config, overrides)
    run_config = RunConfig.from_hydra(config, context)
    if (table := run_config.experiment) is not None:
        if any(
            {"model": run_config.model.name, "ablation": name} in table.skip
            for name in run_config.ablation
        ):
            return None
        if table.measure:
            return measure(run_config)
    check_config(run_config)
    in_sweep = context.sweep_name is not None
    job = partial(train, run_config, overrides, in_sweep, find_version1_config(config, run_config))
    return run_on_each_device(job, run_config.trainer.model_dump(), prepare=enable_console_logging)


@hydra.main(
    config_path=CONFIG_DIR,
    config_name="train",
    execution_whitelist=["octant_cnn.cli.sweep.SweepSummary"],
)
def _run_hydra_job(config: DictConfig) -> float | None:
    """A job of a sweep returns its validation metric, for a sweeper to maximise."""
    job = HydraConfig.get()
    run = partial(_run_config, config, list(job.overrides.task))
    # Hydra would add a line of its own to an error that passed through it.
    with exit_on_error():
        if job.mode == RunMode.MULTIRUN:
            return run_sweep_job(run, config, job)
        sources = job.runtime.config_sources
        run(
            JobContext(
                flags=[f"--config-dir={s.path}" for s in sources if s.provider == "command-line"]
            )
        )
    return None


def _format_help() -> str:
    """Hydra's help text. Hydra needs a second to build it, as it copies its state per group."""
    root = Path(CONFIG_DIR)
    groups = sorted({file.parent for file in root.glob("*/**/*.yaml")})
    lines = (
        f"{group.relative_to(root).as_posix()}: "
        f"{', '.join(sorted(file.stem for file in group.glob('*.yaml')))}\n"
        for group in groups
        if root / "hydra" not in (group, *group.parents)
    )
    template = OmegaConf.select(OmegaConf.load(root / "train.yaml"), "hydra.help.template")
    return template.replace("$APP_CONFIG_GROUPS", "".join(lines))


def main() -> None:
    if sys.argv[1:] in (["--help"], ["-h"]):
        print(_format_help())
        return
    allow_local_imports()
    sys.argv[1:] = prepare_overrides(sys.argv[1:])
    # With this, Hydra passes errors on, where it would print most of them with a traceback.
    with report_errors(), env_override({"HYDRA_FULL_ERROR": "1"}), translate_launcher_errors():
        try:
            _run_hydra_job()
        except (HydraException, OmegaConfBaseException) as error:
            raise translate_config_error(error) from error
