"""`doctor` and `purge`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from localjudge import models
from localjudge.cli.common import db_option, emit, options, output_options
from localjudge.errors import InputError
from localjudge.report.terminal import table
from localjudge.store import purging
from localjudge.store.database import Store, open_store
from localjudge.store.datasets import all_datasets, get_dataset
from localjudge.store.lock import hold_store
from localjudge.store.secrets import Tombstones
from localjudge.system.progress import count_of, notice
from localjudge.workflows.doctor import examine


@click.command()
@click.option(
    "--model", metavar="MODEL", default=models.DEFAULT, show_default=True, help="A name, or a GGUF."
)
@options(db_option, output_options)
def doctor(model: str, db: Path) -> None:
    """Check the processor, memory, disk, model and store. Exits 1 on a fault."""
    findings = examine(model, db)
    lines = [
        f"{one.level:<8}{one.check:<10}{one.detail}" + (f"\n{'':<18}{one.fix}" if one.fix else "")
        for one in findings
    ]
    healthy = all(one.level != "fault" for one in findings)
    emit({"ok": healthy, "checks": list(map(asdict, findings))}, "\n".join(lines))
    click.get_current_context().exit(0 if healthy else 1)


@click.command()
@click.argument("dataset", required=False)
@click.option("--id", "ids", metavar="ID", multiple=True, help="This record; repeatable.")
@click.option("--where", metavar="COLUMN=VALUE", help="Records whose metadata matches.")
@click.option(
    "--before",
    type=click.DateTime(),
    metavar="DATE",
    help="Text imported before then (UTC); scores stay.",
)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--receipts", is_flag=True, help="List past purges, and remove nothing.")
@click.option("--allow-again", is_flag=True, help="Let DATASET import its purged records again.")
@options(db_option, output_options)
def purge(
    dataset: str | None,
    ids: tuple[str, ...],
    where: str | None,
    before: datetime | None,
    yes: bool,
    receipts: bool,
    allow_again: bool,
    db: Path,
) -> None:
    """Remove a dataset or some records for good, from every revision.

    Without DATASET, --where and --before apply to all datasets.

    \b
    localjudge purge answers
    localjudge purge answers --id 007
    localjudge purge --where customer=1042
    localjudge purge --before 2026-01-31 --yes
    """
    ways = sum(
        option not in (None, (), False) for option in (ids, where, before, receipts, allow_again)
    )
    if ways > 1 or not (dataset or (ways and not allow_again)):
        raise InputError("Name a DATASET, or give one of --id, --where, --before and --receipts.")
    column, equals, value = (where or "").partition("=")
    if where is not None and not (column and equals):
        raise InputError("--where takes COLUMN=VALUE.")
    with open_store(db) as store:
        if receipts:
            _list_receipts(store)
            return
        if dataset and allow_again:
            with store.transaction():
                count = Tombstones(store, dataset).clear()
            emit({"allowed": count}, f"{count_of(count, 'purged record')} may be imported again.")
            return
        selection = purging.Selection(
            ids=ids,
            where=(column, value) if where else None,
            before=f"{before.isoformat()}Z" if before else None,
        )
        imported = [one for one in all_datasets(store).values() if "path" in one.source]
        datasets = [get_dataset(store, dataset)] if dataset or ids else imported
        with hold_store(db):
            result = purging.purge(
                store, datasets, selection, lambda planned: _confirm(planned, yes)
            )
    if not result["purged_at"] and not before:  # for a nightly --before, nothing to do is no fault
        raise InputError("No record matches, so nothing was removed.")
    emit(
        result,
        f"Removed, on {result['purged_at']}." if result["purged_at"] else "No text is that old.",
    )


def _confirm(planned: dict[str, Any], yes: bool) -> bool:
    notice(
        f"To be removed for good: the text and metadata of {count_of(planned['records'], 'record')}"
        f" ({count_of(planned['versions'], 'version')}), "
        f"{count_of(planned['feedback'], 'piece')} of feedback, "
        f"{count_of(planned['labels'], 'label')}, and "
        f"{count_of(planned['comparisons'], 'head-to-head comparison')}."
    )
    if count := planned["same_text_elsewhere"]:
        notice(f"The same text stays in {count_of(count, 'other record')}, with its feedback.")
    try:
        return yes or click.confirm("Go ahead?", abort=True, err=True)
    except click.Abort:
        raise InputError("Nothing was removed. Answer y, or give --yes.") from None


def _list_receipts(store: Store) -> None:
    receipts = purging.receipts(store)
    names = ["purged_at", "kind", "records", "versions", "feedback", "labels"]
    emit({"receipts": receipts}, table(names, [[one[name] for name in names] for one in receipts]))
