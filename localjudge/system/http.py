"""What our two HTTP clients share: the hub's, and an inference server's."""

import time
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from localjudge.errors import LocalJudgeError

BUSY = (408, 429, 502, 503, 504)
"""The statuses that mean "ask again later"."""
LONGEST_PAUSE = 3600


def open_client(**settings: Any) -> httpx2.Client:
    """Return a client, or raise LocalJudgeError if the environment names a proxy it cannot use."""
    try:
        return httpx2.Client(**settings)
    except (ValueError, httpx2.InvalidURL) as error:  # whose message may hold a password
        raise LocalJudgeError(
            "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. It must be a URL "
            "that starts with http://, https://, socks5:// or socks5h://."
        ) from error


def seconds_to_wait(response: httpx2.Response) -> float:
    """Return what its Retry-After header asks for, as a number or a date, or else 0."""
    retry_after = response.headers.get("Retry-After", "")
    if retry_after.isdecimal():
        return int(retry_after)
    try:
        return float(parsedate_to_datetime(retry_after).timestamp()) - time.time()
    except ValueError:
        return 0
