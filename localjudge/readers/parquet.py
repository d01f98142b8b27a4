"""Parquet files."""

from collections.abc import Iterator
from typing import IO, Any

from localjudge.errors import InputError, missing_extra
from localjudge.readers.limits import MAX_FIELD, check_unpacked_size
from localjudge.readers.rows import Row

_BATCH_ROWS = 256
_CAUTIOUS_BATCH_ROWS = 4


def read(stream: IO[bytes], file_size: int) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("parquet", "Reading Parquet") from None
    try:
        file = pyarrow.parquet.ParquetFile(stream)
        batches = file.iter_batches(_batch_rows(file, _unpacked_size(stream, file, file_size)))
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, values in enumerate(rows, start=1):
            index = values.pop("__index_level_0__", None)  # pandas'
            values = {"id": index} | values if isinstance(index, str) else values
            yield Row(f"row {number}", values, has_own_names=True)
    except (InputError, UnicodeError):
        raise
    except (pyarrow.ArrowException, OSError, OverflowError, ValueError) as error:
        raise InputError("the Parquet file is damaged, or has a value out of range") from error


def _chunks(file: Any) -> Iterator[tuple[int, int, Any]]:
    """Yield each column of each row group, after the numbers of both."""
    for group in range(file.num_row_groups):
        metadata = file.metadata.row_group(group)
        for column in range(metadata.num_columns):
            yield group, column, metadata.column(column)


def _hides_repeats(file: Any, column: int, chunk: Any) -> bool:
    """Return whether pyarrow can tell the size of this column only by writing out each value."""
    is_json = file.schema.column(column).logical_type.type == "JSON"
    return is_json or "DELTA_BYTE_ARRAY" in chunk.encodings


def _batch_rows(file: Any, size: int) -> int:
    if any(_hides_repeats(file, column, chunk) for _, column, chunk in _chunks(file)):
        return _CAUTIOUS_BATCH_ROWS
    return max(1, min(_BATCH_ROWS, MAX_FIELD * int(file.metadata.num_rows) // max(1, size)))


def _unpacked_size(stream: IO[bytes], file: Any, file_size: int) -> int:
    """Return about how many bytes the rows hold, or raise if that is past the limit.

    The file's own figures count a value in a dictionary once, however many rows use it.
    """
    import pyarrow.parquet

    size = 0
    for _, column, chunk in _chunks(file):
        width = max(1, file.schema.column(column).length)
        size += max(chunk.total_uncompressed_size, chunk.num_values * width)
    check_unpacked_size(size, file_size)

    encoded = pyarrow.parquet.ParquetFile(
        stream, metadata=file.metadata, read_dictionary=range(file.metadata.num_columns)
    )
    for group, column, chunk in _chunks(file):
        has_dictionary = any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings)
        is_text = chunk.physical_type == "BYTE_ARRAY"
        if has_dictionary and is_text and not _hides_repeats(file, column, chunk):
            batches = encoded.iter_batches(_BATCH_ROWS, [group], [chunk.path_in_schema])
            size += max(0, _dictionary_uses(batches) - chunk.total_uncompressed_size)
            check_unpacked_size(size, file_size)
    return size


def _dictionary_uses(batches: Iterator[Any]) -> int:
    """Return the bytes that a column's references to its dictionary stand for."""
    import pyarrow.compute

    size, entries = 0, 0
    for batch in batches:
        for array in _dictionary_arrays(batch.column(0)):
            lengths = pyarrow.compute.binary_length(array.dictionary)
            size += pyarrow.compute.sum(lengths.take(array.indices)).as_py() or 0
            if 0 < entries < len(lengths):  # the rest is written out, and so counted already
                return size
            entries = len(lengths)
    return size


def _dictionary_arrays(array: Any) -> Iterator[Any]:
    import pyarrow

    if isinstance(array, pyarrow.DictionaryArray):
        yield array
    elif isinstance(array, pyarrow.StructArray):
        for child in array.flatten():
            yield from _dictionary_arrays(child)
    elif pyarrow.types.is_nested(array.type):
        yield from _dictionary_arrays(array.values)
