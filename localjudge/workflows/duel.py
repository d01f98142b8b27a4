"""Make a dataset of pairs from two others, so that they can be judged head to head."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from localjudge.errors import InputError
from localjudge.records import Record
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset, get_dataset, record_at
from localjudge.store.importing import import_records
from localjudge.store.pairing import pair_records
from localjudge.store.runs import Choice, select_revision


def make_pairs(
    store: Store, first: str, second: str, choices: Sequence[Choice]
) -> tuple[Dataset, dict[str, Any]]:
    """The dataset, and counts of what did not match. A prompt has room for one instruction, one
    reference and one context, so what differs between the sides is left out."""
    sides = select_revision(store, first), select_revision(store, second)
    pairing = pair_records(store, *sides)
    pairs = [(a, b) for a, b in pairing.pairs if a.instruction == b.instruction]
    if not pairs:
        raise InputError(f"'{first}' and '{second}' have no id and instruction in common.")
    counts = {
        "only_in_a": pairing.only_first,
        "only_in_b": pairing.only_second,
        "different_instruction": len(pairing.pairs) - len(pairs),
        "different_reference": sum(a.reference != b.reference for a, b in pairs),
        "different_context": sum(a.context != b.context for a, b in pairs),
    }
    for choice in choices:
        if counts["different_context"] and choice.rubric and choice.rubric.context == "required":
            raise InputError(
                f"'{choice.name}' needs the context, which differs between the sides in "
                f"{counts['different_context']} records. Compare their scores, without --pairwise."
            )

    def records() -> Iterator[tuple[str, Record]]:
        for a, b in pairs:
            record = record_at(store, a.row_id)
            fields = ("reference", "context", "own_rubric")
            dropped: dict[str, Any] = {f: None for f in fields if getattr(a, f) != getattr(b, f)}
            yield (
                "a pair",
                replace(record, response_b=record_at(store, b.row_id).response, **dropped),
            )

    name, source = f"{first} vs {second}", {"a": sides[0][0].name, "b": sides[1][0].name}
    import_records(store, name, source, records(), named=False, append=False, reject=_impossible)
    return get_dataset(store, name), counts


def _impossible(place: str, cause: str) -> NoReturn:
    raise AssertionError(f"{place}: {cause}")  # the first side's ids are distinct
