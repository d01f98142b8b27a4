"""Grades with no text, which may leave a closed site."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from localjudge.records import Grade, Record, metadata_at
from localjudge.report.summary import require_metadata
from localjudge.store.database import Store
from localjudge.store.runs import Series
from localjudge.store.secrets import KeyedHash


def redactor(
    store: Store, series: Sequence[Series], keep: Sequence[str]
) -> Callable[[Grade], Grade]:
    """`keep` names the metadata that may stay."""
    for name in keep if series else ():
        require_metadata(store, series[-1].dataset, series[-1].run.revision, name)
    keyed = KeyedHash(store)

    def redact(grade: Grade) -> Grade:
        record = Record(
            id=keyed.alias(grade.record.id),
            instruction="",
            response="",
            metadata={name: metadata_at(grade.record.metadata, name) for name in keep},
        )
        samples = tuple(replace(sample, feedback="") for sample in grade.samples)
        return replace(grade, record=record, samples=samples, prompt_hashes=())

    return redact
