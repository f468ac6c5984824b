"""Reads and writes Parquet and Arrow files for the C++ library, through Arrow C streams."""

import json
from itertools import islice
from typing import Any

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 65_536
_ROW_GROUP_BYTES = 64 << 20


def _parquet_batches(file: Any) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    widest = max((g.total_byte_size // g.num_rows for g in groups if g.num_rows), default=0)
    rows = min(_BATCH_BYTES // (widest + 1) + 1, _BATCH_ROWS)
    batches = pa.RecordBatchReader.from_batches(parquet.schema_arrow, parquet.iter_batches(rows))
    return _with_range_index(batches, parquet.metadata.num_rows)


def _batches(path: bytes) -> Any:
    import pyarrow as pa

    file = pa.OSFile(path)
    magic = file.read(6)
    file.seek(0)
    if magic.startswith(b"PAR1"):
        return _parquet_batches(file)
    if magic != b"ARROW1":
        return pa.ipc.open_stream(file)
    arrow = pa.ipc.open_file(file)
    batches = map(arrow.get_batch, range(arrow.num_record_batches))
    return pa.RecordBatchReader.from_batches(arrow.schema, batches)


def _with_range_index(batches: Any, rows: int) -> Any:
    """Adds a named index of evenly spaced numbers, which pandas keeps in the metadata alone."""
    import pyarrow as pa

    metadata = json.loads((batches.schema.metadata or {}).get(b"pandas", "{}"))
    match metadata.get("index_columns"):
        case [{"name": str(name), "start": int(start), "stop": int(stop), "step": int(step)}]:
            numbers = range(start, stop, step)
        case _:
            return batches
    # A partition has the metadata of the whole frame.
    if len(numbers) != rows or name in batches.schema.names:
        return batches
    # See TableField.
    field = pa.field(f"__range_index__{name}", pa.int64())
    rest = iter(numbers)
    longer = (
        batch.append_column(field, pa.array(islice(rest, len(batch)), pa.int64()))
        for batch in batches
    )
    return pa.RecordBatchReader.from_batches(batches.schema.append(field), longer)


def read_table(path: bytes, stream_address: int) -> str | None:
    """Fills an ArrowArrayStream with the rows of a file. Returns an error message, or None."""
    try:
        import pyarrow as pa
    except ImportError:
        return "Parquet and Arrow files need pyarrow: pip install pyarrow"
    try:
        _batches(path)._export_to_c(stream_address)
    except (pa.ArrowException, OSError, ValueError) as error:
        return f"pyarrow cannot read it: {error}"
    return None


def _write_row_groups(batches: Any, writer: Any) -> None:
    import pyarrow as pa

    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _ROW_GROUP_BYTES:
            writer.write_table(pa.Table.from_batches(group))
            group, size = [], 0
    if group:
        writer.write_table(pa.Table.from_batches(group))


def write_parquet(stream_address: int, fd: int, compression: str) -> str | None:
    """Writes the rows of an ArrowArrayStream to an open file. Returns an error message, or None."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        return "Parquet files need pyarrow: pip install pyarrow"
    codec, _, level = compression.partition(":")
    if level and not level.isdecimal():
        return f"the level in {compression!r} is not a number"
    settings = {"compression": codec, "compression_level": int(level) if level else None}
    try:
        with (
            pa.RecordBatchReader._import_from_c(stream_address) as batches,
            open(fd, "wb", closefd=False) as file,
            pq.ParquetWriter(file, batches.schema, **settings) as writer,
        ):
            _write_row_groups(batches, writer)
    except (pa.ArrowException, OSError) as error:
        return f"pyarrow cannot write the Parquet file: {error}"
    return None
