"""HTTP to an OpenAI-compatible server: the key, time-outs and retries."""

import os
import random
import threading
import time
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2

from localjudge.errors import InputError, LocalJudgeError
from localjudge.system.network import is_loopback

KEY_VARIABLE = "LOCALJUDGE_API_KEY"

_TIMEOUT = httpx2.Timeout(600, connect=10)
_PAUSES = (0.5, 1, 2, 4, 8, 16, 30, 30, 30)  # long enough for a server to restart
_LONGEST_PAUSE = 3600
_BUSY = (408, 429, 502, 503, 504)


class RefusedError(Exception):
    """The server will not do this one request. What it said may quote a record: never print it."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(status)
        self.status, self.body = status, body


class Endpoint:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_http = False
        if not is_http:
            raise InputError("--server takes a URL, such as http://127.0.0.1:8080.")
        if "@" in parts.netloc or parts.query:
            raise InputError(
                f"Keep secrets out of the server's URL. Put its key in {KEY_VARIABLE}."
            )
        self.url = url.rstrip("/").removesuffix("/completions").removesuffix("/v1")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that a key cannot have.")
        self._closed = threading.Event()
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=_TIMEOUT,
            # Records go where the user said: no redirects, and no proxy on the way to loopback.
            follow_redirects=False,
            trust_env=not is_loopback(url),
        )

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def call(self, path: str, body: dict[str, Any] | None = None, *, patient: bool = True) -> Any:
        """Return the server's JSON reply, trying again while it is busy or unreachable.

        Raises RefusedError if only this request is at fault, and LocalJudgeError otherwise.
        """
        pauses = iter(_PAUSES if patient else _PAUSES[:3])
        server_errors = 0
        while True:
            asked_for = 0.0
            try:
                response = self._client.request(
                    "POST" if body else "GET", f"{self.url}/v1/{path}", json=body
                )
                server_errors += response.status_code == 500
                if response.status_code not in _BUSY and not (
                    response.status_code == 500 and server_errors < 3
                ):
                    return self._result(response)
                asked_for = _seconds_in(response.headers.get("Retry-After", ""))
                problem = f"keeps answering {response.status_code}"
            except httpx2.HTTPError as error:
                problem = f"cannot be reached ({type(error).__name__})"
            pause = next(pauses, None)
            if (
                pause is None
                or asked_for > _LONGEST_PAUSE
                or self._closed.wait(max(asked_for, pause * random.uniform(1, 1.25)))
            ):
                raise LocalJudgeError(
                    f"The server at {self.url} {problem}. Finished grades are kept."
                )

    def _result(self, response: httpx2.Response) -> Any:
        status = response.status_code
        if status in (401, 403):
            raise LocalJudgeError(
                f"The server at {self.url} answered {status}. Check {KEY_VARIABLE}."
            )
        if status in (400, 413, 422, 424, 500):
            raise RefusedError(status, response.text)
        try:
            return response.raise_for_status().json()
        except (httpx2.HTTPError, ValueError):
            raise self.not_compatible(f"it answered {status}") from None

    def not_compatible(self, sign: str) -> LocalJudgeError:
        return LocalJudgeError(
            f"{self.url} is not an OpenAI-compatible completions server: {sign}."
        )


def _seconds_in(retry_after: str) -> float:
    if retry_after.isdecimal():
        return int(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return 0
