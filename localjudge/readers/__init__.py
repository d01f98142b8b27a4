"""Users' files in, records out. Every format yields the same rows, and fields are mapped once."""

from localjudge.readers.reading import Reading
from localjudge.readers.source import Source, read_rows
from localjudge.readers.stream import STDIN

__all__ = ["STDIN", "Reading", "Source", "read_rows"]
