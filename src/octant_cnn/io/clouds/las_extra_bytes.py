"""The Extra Bytes records, which describe a LAS file's additional fields."""

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr

from octant_cnn.io.clouds.names import make_unique_name

_NAME_BYTES = 32


def merge_records(header: laspy.LasHeader) -> None:
    """Merge all Extra Bytes VLRs and EVLRs into one VLR. laspy reads only the first VLR."""
    extended_records = header.evlrs.extract("ExtraBytesVlr") if header.evlrs else []
    records = header.vlrs.get("ExtraBytesVlr") + extended_records
    if len(records) < 2 and not extended_records:
        return
    # A later record may repeat the fields of an earlier one.
    entries = {entry.name: entry for record in records for entry in record.extra_bytes_structs}
    merged = records[0]
    merged.extra_bytes_structs = list(entries.values())
    point_format = laspy.PointFormat(header.point_format.id)
    for parameters in merged.type_of_extra_dims():
        point_format.add_extra_dimension(parameters)
    if point_format.size > header.point_format.size:
        raise ValueError(
            f"its Extra Bytes records describe points of {point_format.size} bytes, "
            f"but they have {header.point_format.size}"
        )
    for index in range(header.point_format.size - point_format.size):
        point_format.add_extra_dimension(laspy.ExtraBytesParams(f"undocumented_{index}", "u1"))
    header.point_format = point_format  # regenerates the VLR, without its no-data values
    header.vlrs.extract("ExtraBytesVlr")
    header.vlrs.append(merged)


def get_no_data_values(header: laspy.LasHeader) -> dict[str, np.ndarray]:
    """The unscaled no-data value of each field that declares one, one for each element."""
    return {
        entry.format_name(): entry.no_data
        for record in header.vlrs.get("ExtraBytesVlr")
        for entry in record.extra_bytes_structs
        if entry.data_type and entry.no_data is not None  # type 0 stores its size in the options
    }


def append_fields(
    header: laspy.LasHeader, extra_fields: dict[str, np.ndarray], new_names: dict[str, str]
) -> None:
    """Append `extra_fields` to the point format, and to the record that describes it.

    laspy would rebuild that record, losing no-data values and miscounting minima and maxima, so it
    gets the finished bytes.
    """
    record_indices = [
        i for i, record in enumerate(header.vlrs) if isinstance(record, ExtraBytesVlr)
    ]
    record = header.vlrs.pop(record_indices[0]) if record_indices else ExtraBytesVlr()
    entries = record.extra_bytes_structs
    for entry in entries:
        entry.name = new_names.get(entry.format_name(), entry.format_name()).encode()
    described_size = sum(entry.dtype().itemsize for entry in entries)
    for index in range(header.point_format.num_extra_bytes - described_size):
        entries.append(_build_entry(f"undocumented_{index}", np.dtype("u1")))
    for name, values in extra_fields.items():
        entries.append(_build_entry(name, values.dtype))
        name = make_unique_name(name, set(header.point_format.dimension_names))
        header.point_format.add_extra_dimension(laspy.ExtraBytesParams(name, values.dtype))
    raw_record = laspy.VLR(
        record.user_id, record.record_id, record.description, record.record_data_bytes()
    )
    header.vlrs.insert(record_indices[0] if record_indices else len(header.vlrs), raw_record)


def _build_entry(name: str, dtype: np.dtype) -> ExtraBytesStruct:
    stored = name.encode()[:_NAME_BYTES].decode(errors="ignore").encode()
    entry = ExtraBytesStruct(stored, laspy.extradims.get_id_for_extra_dim_type(dtype))
    entry.options = 0  # states no minimum or maximum
    return entry
