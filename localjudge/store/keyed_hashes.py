"""Keyed hashes, which stand for an id without telling it to anyone who lacks the store."""

import hmac
import json

from localjudge.store.database import Store


class KeyedHash:
    def __init__(self, store: Store) -> None:
        self._secret: bytes = store.value("select value from secret")

    def __call__(self, *parts: str) -> bytes:
        return hmac.digest(self._secret, json.dumps(parts).encode(), "sha256")[:16]

    def alias(self, key: str) -> str:
        """Return a stand-in for an id, the same in every dataset so that exports can be joined."""
        return self("alias", key).hex()


class Tombstones:
    """Keep a dataset's purged records out of later imports."""

    def __init__(self, store: Store, dataset_name: str) -> None:
        self._store, self._hash = store, KeyedHash(store)
        self._dataset = self._hash("dataset", dataset_name)
        self._any = bool(
            store.value("select 1 from tombstones where dataset = ?", (self._dataset,))
        )

    def add(self, key: str, content_hash: str = "") -> None:
        """Keep out one version of a record or, with no content, every version."""
        row = (self._dataset, self._hash(key, content_hash))
        self._store.execute("insert or ignore into tombstones values (?, ?)", row)

    def cover(self, key: str, content_hash: str) -> bool:
        return self._any and bool(
            self._store.value(
                "select 1 from tombstones where dataset = ? and fingerprint in (?, ?)",
                (self._dataset, self._hash(key, ""), self._hash(key, content_hash)),
            )
        )

    def clear(self) -> int:
        return self._store.execute(
            "delete from tombstones where dataset = ?", (self._dataset,)
        ).rowcount
