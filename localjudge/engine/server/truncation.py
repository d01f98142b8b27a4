"""Notice a server that cuts a prompt without saying so.

We do not have its tokenizer, so we test its counts against each other.
"""

import threading
from dataclasses import replace

from localjudge.engine import Request, Segment
from localjudge.engine.server.api import Api, Query
from localjudge.engine.server.endpoint import MalformedError, RefusedError

_SMALLEST_WINDOW = 500
_MOST_BYTES_PER_TOKEN = 8  # English has about 4
_SEAM_TOKENS = 8  # how far a count can move where a text is split


class TruncationCheck:
    """Tests only a prompt larger than any that passed, which a run meets a few times."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = threading.Lock()
        self._most_tokens = self._most_bytes = 0

    def was_cut(self, request: Request, tokens: int, reply_start: str = "") -> bool:
        """Return whether a prompt has more than the `tokens` that the server says it read."""
        message = "".join(part.text for part in request.segments if not part.is_template)
        size = len((message + reply_start).encode())
        too_short_to_cut = tokens < _SMALLEST_WINDOW and size < tokens * _MOST_BYTES_PER_TOKEN
        if not tokens or too_short_to_cut or self._is_known_to_fit(tokens, size):
            return False
        with self._lock:
            if self._is_known_to_fit(tokens, size):  # thanks to the thread that we waited for
                return False
            if not self._counts_add_up(Query(request, 1, reply_start), message, tokens):
                return True
            self._most_tokens = max(self._most_tokens, tokens)
            self._most_bytes = max(self._most_bytes, size)
            return False

    def _is_known_to_fit(self, tokens: int, size: int) -> bool:
        return tokens <= self._most_tokens and size <= self._most_bytes

    def _counts_add_up(self, query: Query, message: str, tokens: int) -> bool:
        # A server that cuts to its window counts no more when it is sent more.
        try:
            if self._count(query, message + " 1 2 3 4") <= tokens:
                return False
        except RefusedError as refusal:
            if refusal.is_too_long:  # so it refuses what does not fit, and does not cut it
                return True
            raise
        # One that drops whole blocks counts less for the whole than for its halves.
        middle = len(message) // 2
        halves = self._count(query, message[:middle]) + self._count(query, message[middle:])
        return halves - self._count(query, ".") <= tokens + _SEAM_TOKENS

    def _count(self, query: Query, message: str) -> int:
        """Return the server's count for the query with another message from the user."""
        segments = [p if p.is_template else Segment(message, False) for p in query.request.segments]
        query = replace(query, request=replace(query.request, segments=segments))
        if not (tokens := self._api.complete(query).prompt_tokens):
            raise MalformedError
        return tokens
