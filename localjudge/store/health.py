"""Whether a store is whole."""

from localjudge.store.database import Store


def faults_of(store: Store) -> str | None:
    """Return the first sign of damage, or None if there is none."""
    (first, *_) = store.rows("pragma integrity_check(1)")[0]
    if first != "ok":
        return " ".join(first.split())
    if broken := store.row("pragma foreign_key_check"):
        return f"a row of {broken[0]} refers to one of {broken[2]} that is gone"
    return None
