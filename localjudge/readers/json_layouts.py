"""The ways in which one JSON document holds a table."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from localjudge.errors import InputError
from localjudge.readers.grid import grid_rows
from localjudge.readers.privacy import quote_keys
from localjudge.readers.rows import Notify, Recogniser, Row, distinct_names
from localjudge.system.escaping import list_names


def object_row(place: str, value: object) -> Row:
    if isinstance(value, dict):
        return Row(place, value, has_own_names=True)
    return Row(place, {}, "it is not a JSON object")


def list_rows(
    items: Iterable[tuple[str, Any]], recognise: Recogniser, notify: Notify
) -> Iterator[Row]:
    """Yield the rows of a list of objects, or of a list of lists under a header."""
    numbered = ((f"item {n} ({place})", item) for n, (place, item) in enumerate(items, start=1))
    first = next(numbered, None)
    if first is None:
        return
    everything = chain([first], numbered)
    if not isinstance(first[1], list):
        yield from (object_row(*item) for item in everything)
    elif recognise(map(str, first[1])):
        cells = ((place, item if isinstance(item, list) else [item]) for place, item in everything)
        yield from grid_rows(cells, recognise, notify, ragged=False)
    else:
        raise InputError("its rows are lists with no column names. In pandas, use orient='records'")


def document_rows(place: str, document: Any, recognise: Recogniser) -> Iterable[Row]:
    """Return the rows of a document that is a single value."""
    if not isinstance(document, dict) or not document:
        return [object_row(place, document)]
    values = list(document.values())
    if isinstance(document.get("data"), list):
        if isinstance(document.get("columns"), list):
            return _pandas_split(document)
        if isinstance(document.get("schema"), dict):
            return _pandas_table(document)
    if all(isinstance(value, dict) for value in values):
        inner = recognise({key for value in values[:100] for key in value})
        if recognise(document) > inner and all(v.keys() == values[0].keys() for v in values):
            rows = {key: {name: v[key] for name, v in document.items()} for key in values[0]}
            return _keyed(rows, is_index=all(map(str.isdecimal, rows)))
        if inner and not _inner_table(document, recognise):
            return _keyed(document)
    if found := _inner_table(document, recognise):
        return (object_row(f"item {n}", item) for n, item in enumerate(found, start=1))
    lists = {n: v for n, v in document.items() if isinstance(v, list) and not _is_chat(v)}
    if len(lists) == len(document) or recognise(lists) >= 2 > recognise(document.keys() - lists):
        return _columns(document, lists)
    if all(isinstance(value, dict) for value in values):
        return _keyed(document)
    return [Row(place, document)]


def _is_chat(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict) and ("role" in items[0] or "from" in items[0])


def _inner_table(document: dict[str, Any], recognise: Recogniser) -> list[Any] | None:
    """Return the rows in a wrapper such as {"data": [...]}, or promptfoo's results.results."""
    if isinstance(document.get("results"), dict):
        document = document["results"]
    if recognise(document) >= 2:
        return None
    tables = {
        name: value
        for name, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict) and not _is_chat(value)
    }
    if "results" in tables:
        return tables["results"]
    if len(tables) > 1:
        tables = {name: rows for name, rows in tables.items() if recognise(rows[0])}
    if len(tables) > 1:
        names = list_names(quote_keys(tables))
        raise InputError(f"it holds several lists of rows ({names}). Save one alone")
    return next(iter(tables.values()), None)


def _columns(document: dict[str, Any], lists: dict[str, list[Any]]) -> Iterator[Row]:
    if len({len(column) for column in lists.values()}) > 1:
        named = zip(quote_keys(lists), lists.values(), strict=True)
        lengths = list_names(f"{name}: {len(column)}" for name, column in named)
        raise InputError(f"its columns differ in length ({lengths})")
    for number, cells in enumerate(zip(*lists.values(), strict=True), start=1):
        yield Row(f"row {number}", document | dict(zip(lists, cells, strict=True)))


def _keyed(rows: dict[str, Any], *, is_index: bool = False) -> Iterator[Row]:
    """Yield a row for each entry, with its key as the id unless the keys are pandas' 0, 1, 2."""
    counting = is_index or all(key == str(number) for number, key in enumerate(rows))
    for number, (key, values) in enumerate(rows.items(), start=1):
        row = object_row(f"entry {number}", values)
        row.has_own_names = False  # it may as well be one system's answers, keyed by question
        if not counting and not any(name.lower() == "id" for name in row.values):
            row.values = {"id": key} | row.values
        yield row


def _pandas_split(document: dict[str, Any]) -> Iterator[Row]:
    names = distinct_names([str(name) for name in document["columns"]])
    index = document.get("index")
    for number, cells in enumerate(document["data"]):
        if not isinstance(cells, list) or len(cells) != len(names):
            yield Row(f"row {number + 1}", {}, "it does not have one value for each column")
            continue
        values = dict(zip(names, cells, strict=True))
        if isinstance(index, list) and number < len(index) and isinstance(index[number], str):
            values = {"id": index[number]} | values
        yield Row(f"row {number + 1}", values)


def _pandas_table(document: dict[str, Any]) -> Iterator[Row]:
    for number, item in enumerate(document["data"], start=1):
        row = object_row(f"row {number}", item)
        if document["schema"].get("primaryKey") == ["index"]:
            index = row.values.pop("index", None)
            row.values = {"id": index} | row.values if isinstance(index, str) else row.values
        yield row
