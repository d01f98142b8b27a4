"""Parquet files."""

from collections.abc import Iterator
from typing import IO

from localjudge.errors import InputError, missing_extra
from localjudge.readers.rows import Row, check_unpacked_size


def read(stream: IO[bytes]) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("parquet", "Reading Parquet") from None
    try:
        size = stream.seek(0, 2)
        file = pyarrow.parquet.ParquetFile(stream)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked_size(sum(group.total_byte_size for group in groups), size)
        rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
        for number, values in enumerate(rows, start=1):
            index = values.pop("__index_level_0__", None)  # pandas'
            yield Row(f"row {number}", {"id": index} | values if isinstance(index, str) else values)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError("the Parquet file is damaged") from error
