"""A stand-in, on loopback, for an index of llama-cpp-python."""

import hashlib
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, file, kind="cpu"):
    """Move a file into an index of this kind, and yield the address above that index."""
    project = folder / kind / "llama-cpp-python"
    project.mkdir(parents=True)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    file.rename(project / file.name)
    (project / "index.html").write_text(f'<a href="{file.name}#sha256={digest}">{file.name}</a>')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def installed_wheel(folder):
    """Return a wheel made of the llama-cpp-python that is installed here."""
    installed = distribution("llama-cpp-python")
    tag = installed.read_text("WHEEL").partition("Tag: ")[2].split()[0]
    wheel = folder / f"llama_cpp_python-{installed.version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in installed.files:
            if file.parts[0].startswith("llama_cpp") and file.suffix != ".pyc":
                archive.write(file.locate(), file.as_posix())
    return wheel
