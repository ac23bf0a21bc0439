"""`octant-dashboard`: a wandb workspace for a table or a sweep."""

from importlib.util import find_spec

from pydantic import BaseModel, Field

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.guard import report_errors
from octant_cnn.console import out
from octant_cnn.errors import InputError, RunError
from octant_cnn.loggers.wandb_session import configure_wandb
from octant_cnn.task_specs import TaskName
from octant_cnn.validation import translate_validation_errors


class Arguments(BaseModel):
    """Save a wandb workspace that compares the rows of a table or sweep, averaged over their
    seeds, and print its address.
    """

    group: str = Field(description="the runs' group, such as table7; a sweep prints its own")
    task: TaskName = Field("cls", description="chooses the metrics")
    project: str = Field("octant-cnn", description="as logger.project")
    entity: str | None = Field(None, description="as logger.entity")


def _save_dashboard(arguments: Arguments) -> str:
    if not find_spec("wandb_workspaces"):
        raise InputError("octant-dashboard needs an extra: pip install 'octant-cnn[dashboard]'")
    configure_wandb()
    import wandb
    from wandb.sdk.lib.service.service_connection import WandbApiFailedError

    from octant_cnn.loggers.wandb_dashboard import build_workspace

    try:
        if wandb.setup().settings.mode != "online":
            raise InputError("octant-dashboard needs a server, but wandb's mode is not online")
        if not (entity := arguments.entity or wandb.Api().default_entity):
            raise InputError("entity= is required, as this wandb account has no default entity")
        with translate_validation_errors("group"):  # wandb rejects an emoji in a name
            workspace = build_workspace(entity, arguments.project, arguments.group, arguments.task)
        return workspace.save().url
    except (wandb.Error, WandbApiFailedError) as error:
        raise RunError(f"wandb: {error}") from error


def main() -> None:
    with report_errors():
        out.print(_save_dashboard(parse_arguments(Arguments, "octant-dashboard")))
