"""Fetch llama-cpp-python's source, and build only the libraries that we call."""

import hashlib
import html
import http.client
import re
import shutil
import ssl
import tarfile
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import urljoin

from devtools.install.pip import Failed, pip, settings

NAME = "llama-cpp-python"

_LEAN = ["-DLLAVA_BUILD=OFF", "-DLLAMA_BUILD_COMMON=OFF"]
_NEEDED = (
    "llama_cpp/",
    "vendor/llama.cpp/common/win-app.manifest",
    *(f"vendor/llama.cpp/{name}/" for name in ("cmake", "ggml", "include", "src", "vendor")),
)
# Its CMakeLists.txt overrules these switches, whatever the command line says.
_FORCED = re.compile(rb"(set\((?:LLAMA_BUILD_COMMON|GGML_METAL) .*) FORCE\)")


def fetch(version: str, folder: Path) -> Path:
    """Download the source package into a folder, from the index that pip uses."""
    archive = folder / f"llama_cpp_python-{version}.tar.gz"
    try:
        # pip unpacks whatever it downloads, and this has paths that are too long for Windows.
        _download(archive)
    except (ImportError, OSError, ValueError, http.client.HTTPException):
        archive.unlink(missing_ok=True)  # pip knows more ways: passwords, local folders
        pip("download", "--no-deps", "--no-binary", NAME, "--dest", folder, f"{NAME}=={version}")
    return archive


def build(archive: Path, flags: Sequence[str], folder: Path) -> Path:
    """Compile with these CMake flags, and return the wheel, which is put in the folder."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        tree = Path(work, "source")
        unpack(archive, tree)
        cmake = " ".join([*_LEAN, *flags])
        pip("wheel", "--verbose", "--no-deps", "--wheel-dir", work, tree, CMAKE_ARGS=cmake)
        wheel = next(Path(work).glob("*.whl"))
        folder.mkdir(parents=True, exist_ok=True)
        partial = shutil.move(wheel, folder / f"{Path(work).name}.partial")
        return Path(partial).replace(folder / wheel.name)


def unpack(archive: Path, tree: Path) -> None:
    """Write the files that the build needs, none of which has a long path."""
    try:
        with tarfile.open(archive, "r|gz") as source:
            for member in source:
                path = PurePosixPath(member.name.partition("/")[2])
                if member.isfile() and _is_needed(path) and (stream := source.extractfile(member)):
                    (tree / path).parent.mkdir(parents=True, exist_ok=True)
                    (tree / path).write_bytes(stream.read())
        lists = tree / "CMakeLists.txt"
        lists.write_bytes(_FORCED.sub(rb"\1)", lists.read_bytes()))
    except (OSError, tarfile.TarError) as error:
        raise Failed(f"{archive.name} could not be unpacked: {error}") from error


def _is_needed(path: PurePosixPath) -> bool:
    if ".." in path.parts or re.search(r"[\\:]", str(path)) or path.name == ".git":
        return False
    return str(path.parent) in (".", "vendor/llama.cpp") or str(path).startswith(_NEEDED)


def _download(archive: Path) -> None:
    # Both are private, so the caller is ready for them to move.
    from pip._internal.models.index import PyPI
    from pip._vendor import certifi

    configured = settings()
    index = configured.get("index-url", PyPI.simple_url).rstrip("/")
    if "no-index" in configured or "proxy" in configured or "@" in index:
        raise ValueError("only pip can follow these settings")
    context = ssl.create_default_context()
    # python.org's Python for macOS trusts no one until it is told to.
    context.load_verify_locations(configured.get("cert", certifi.where()))
    with urllib.request.urlopen(f"{index}/{NAME}/", timeout=60, context=context) as reply:
        page, base = reply.read().decode(), reply.url
    link = re.search(rf'href="([^"]*{re.escape(archive.name)})#sha256=(\w+)"', page)
    if link is None:
        raise ValueError("the index does not list it with a hash")
    address = urljoin(base, html.unescape(link[1]))
    with urllib.request.urlopen(address, timeout=60, context=context) as reply:
        content = reply.read()
    if hashlib.sha256(content).hexdigest() != link[2]:
        raise ValueError("it does not have the hash that the index gives")
    archive.write_bytes(content)
