"""How each dataset's source was last read, so that the next import reads it in the same way."""

import json
from typing import Any

from localjudge.store.database import Store, to_json


def load_mapping(store: Store, name: str) -> dict[str, Any]:
    """Return the options of a dataset's last import, which may be none."""
    mapping: dict[str, Any] = json.loads(
        store.value("select mapping from datasets where name = ?", (name,)) or "{}"
    )
    return mapping


def save_mapping(store: Store, name: str, mapping: dict[str, Any]) -> None:
    """Keep the options. They must hold no record text, which a purge would not find here."""
    store.execute(
        "update datasets set mapping = ?1 where name = ?2 and mapping is not ?1",
        (to_json(mapping) if mapping else None, name),
    )
