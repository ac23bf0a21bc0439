"""The arguments that say how a scan file is to be read."""

from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from octant_cnn.io.clouds.frame import DEGREES, UNITS, get_axis_mapping, parse_unit
from octant_cnn.io.text import check_encoding


class ReadingArguments(BaseModel):
    up: str | None = Field(None, title="AXIS", description="the file's up axis: z, y, x, -y ...")
    unit: str | None = Field(
        None, description=f"{', '.join(UNITS)}, {DEGREES}, or a length in metres"
    )
    columns: str | None = Field(
        None, title="NAMES", description="for files without a header, such as x,y,z,label"
    )
    encoding: str | None = Field(
        None, title="NAME", description="of text files, such as cp1252 or utf-16; by default UTF-8"
    )

    @model_validator(mode="after")
    def _check_read_options(self) -> Self:
        """Fail once, before any file is read."""
        get_axis_mapping(self.up)
        parse_unit(self.unit)
        check_encoding(self.encoding)
        return self

    @property
    def read_options(self) -> dict[str, Any]:
        """The keyword arguments of `read_cloud`."""
        return self.model_dump(include=set(ReadingArguments.model_fields))
