"""The arguments that name a saved model, and the code that it may import."""

import os
import sys
from pathlib import Path

from pydantic import BaseModel, Field


def allow_local_imports() -> None:
    """Find the user's modules in the working directory, after everything that is installed."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


class CheckpointArguments(BaseModel):
    checkpoint: Path = Field(
        title="RUN/model.pt", description="or airborne or modelnet40, the packaged models"
    )
    trust: str | None = Field(
        None,
        title="MODULES",
        description="modules from which its backbone or dataset may be imported",
    )

    def enable_trusted_modules(self) -> list[str]:
        """The names in `trust`. The working directory becomes importable if there are any."""
        if not self.trust:
            return []
        allow_local_imports()
        return [name.strip() for name in self.trust.strip("[]").split(",")]
