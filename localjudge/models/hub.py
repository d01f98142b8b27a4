"""Fetch one file from the Hugging Face hub. Imported only when a model has to be pulled."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

# Read when huggingface_hub is imported, so it has to come first.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import httpx2
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from localjudge.errors import LocalJudgeError
from localjudge.system.progress import Progress

_SHA256 = re.compile("[0-9a-f]{64}")
_FRUITLESS_TRIES = 3


class HubError(LocalJudgeError):
    """The hub refused, or could not be reached."""


@dataclass(frozen=True)
class Listing:
    revision: str
    size: int
    sha256: str


def look_up(repo: str, name: str, revision: str | None) -> Listing:
    try:
        found = get_hf_file_metadata(hf_hub_url(repo, name, revision=revision))
    except (OSError, httpx2.HTTPError) as error:
        raise _hub_error(error) from error
    if not (found.commit_hash and found.size and _SHA256.fullmatch(found.etag or "")):
        raise HubError(f"the hub gave no sha256 for {name}, so it could not be checked")
    return Listing(found.commit_hash, found.size, str(found.etag))


def cached_copy(repo: str, name: str, revision: str | None) -> tuple[Path, str | None] | None:
    """Return the file in Hugging Face's cache, and the hub's sha256 for it if that is known."""
    try:
        found = try_to_load_from_cache(repo, name, revision=revision)
    except ValueError as error:
        raise HubError(f"the hub allows no repository to be named {repo}") from error
    if not isinstance(found, str):
        return None
    path = Path(found)
    blob = path.readlink().name if path.is_symlink() else ""
    return path.resolve(), blob if _SHA256.fullmatch(blob) else None


def download(repo: str, name: str, listing: Listing, partial: Path) -> None:
    """Download the rest of `partial`. huggingface_hub cannot resume in a new process."""
    url = hf_hub_url(repo, name, revision=listing.revision)
    partial.touch()
    fruitless = 0
    with Progress("Downloading", listing.size, "bytes", partial.stat().st_size) as progress:
        while (before := partial.stat().st_size) < listing.size:
            try:
                _append(url, partial, progress)
                problem = HubError("the hub sent less than the whole file")
            except (httpx2.HTTPStatusError, ConnectionError) as error:
                raise _hub_error(error) from error
            except httpx2.HTTPError as error:
                problem = _hub_error(error)
            fruitless = 0 if partial.stat().st_size > before else fruitless + 1
            if fruitless == _FRUITLESS_TRIES:
                raise problem
            time.sleep(fruitless / 2)


def _append(url: str, partial: Path, progress: Progress) -> None:
    offset = partial.stat().st_size
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with get_session().stream(
        "GET", url, headers=headers, timeout=timeout, follow_redirects=True
    ) as response:
        response.raise_for_status()
        resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as stream:
            for chunk in response.iter_bytes():
                stream.write(chunk)
                progress.show(stream.tell())
            stream.flush()
            os.fsync(stream.fileno())


def _hub_error(error: Exception) -> HubError:
    response = getattr(error, "response", None)
    if response is not None:
        return HubError(f"the hub answered {response.status_code} {response.reason_phrase}")
    return HubError(f"the hub could not be reached ({str(error) or type(error).__name__})")
