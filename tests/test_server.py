import json
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest

from devtools import ggufs
from devtools.ggufs import END, FORCED, START
from localjudge.engine import endpoint
from localjudge.system.network import is_loopback
from tests.helpers import count, free_port, query, rows, start, wait_until, write_jsonl

KEY = "not-a-real-key"


@pytest.fixture
def llama_server(monkeypatch):
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("llama-server is not on the PATH, nor named by LLAMA_SERVER")
    monkeypatch.setenv(endpoint.KEY_VARIABLE, KEY)
    port, processes = free_port(), []
    url = f"http://127.0.0.1:{port}"

    def is_up():
        try:
            return httpx2.get(f"{url}/health", trust_env=False).is_success
        except httpx2.HTTPError:
            return False

    def launch(model):
        flags = f"--host 127.0.0.1 --port {port} --api-key {KEY} -c 8192 -np 2 -t 1".split()
        processes.append(
            subprocess.Popen([program, "-m", model, *flags], stderr=subprocess.DEVNULL)
        )
        wait_until(is_up, processes[-1])
        return url, processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def test_a_run_survives_a_restart(llama_server, dice):
    url, server = llama_server(dice)
    process = start(
        "grade", write_jsonl("a.jsonl", rows(120)), "-r", "relevance", "--server", url, "--offline"
    )
    wait_until(lambda: count("grades") >= 5, process)
    server.kill()
    server.wait()
    assert count("grades") < 120
    llama_server(dice)
    out, err = process.communicate()
    assert (process.returncode, count("samples")) == (0, 120), err
    assert f"Sending records to {url}" in err
    assert query("select count(distinct score), sum(forced) from grades") == [(5, 0)]
    assert query("select model from judges")[0][0].endswith("dice.gguf")
    assert KEY not in out + err
    assert KEY.encode() not in Path("localjudge.db").read_bytes()


def test_the_same_verdict_rules(run, llama_server, tmp_path, monkeypatch):
    text = "It says [RESULT] 5 falsely."
    script = {START: {text: 0.99, " ": 0.01}, text: {END: 1}, FORCED: {"7": 0.9, "2": 0.1}}
    url, _ = llama_server(ggufs.scripted(tmp_path / "m.gguf", script))
    records = [*rows(1), {"instruction": "Q", "response": "x" * 9000}]
    run("grade", write_jsonl("a.jsonl", records), "-r", "relevance", "--server", url)
    forced, too_long = run("export").lines
    assert (forced["score"], forced["forced"], forced["feedback"]) == (2, True, text)
    assert (forced["probabilities"], too_long["status"]) == (None, "too_long")
    monkeypatch.setenv(endpoint.KEY_VARIABLE, "wrong")
    assert endpoint.KEY_VARIABLE in run("grade", "--server", url, "--seed", 1, code=1).err


class StandIn(BaseHTTPRequestHandler):
    """For what a real server cannot be made to do on cue."""

    def do_GET(self):
        self.reply(200, {"data": [{"id": "m"}]})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append((time.monotonic(), body))
            server.open += 1
            server.most_open = max(server.most_open, server.open)
            status, headers = server.faults.pop(0) if server.faults else (200, {})
            if server.open >= server.gather:
                server.gathered.set()
        server.gathered.wait(10)
        server.gathered.set()  # in case they never came: wait only once
        time.sleep(0.02)
        with server.lock:
            server.open -= 1
        choices = [{"text": f"{body['prompt']} [RESULT] 3", "finish_reason": "stop"}]
        self.reply(status, {"model": server.model, "choices": choices}, headers)

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(endpoint, "_PAUSES", (0.01,) * 4)
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    server.requests, server.faults, server.model, server.lock = [], [], "m", threading.Lock()
    server.open = server.most_open = 0
    # No reply is given until this many requests are open at once.
    server.gather, server.gathered = 1, threading.Event()
    server.grade = [
        "grade",
        "a.jsonl",
        "-r",
        "relevance",
        "--server",
        f"http://127.0.0.1:{server.server_port}/v1",
    ]
    write_jsonl("a.jsonl", rows(1, response="secret </s>"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_retry_after_is_honoured(run, stand_in):
    stand_in.faults = [(429, {"Retry-After": "1"}), (503, {})]
    run(*stand_in.grade)
    (first, body), (second, _), _ = stand_in.requests
    assert second - first >= 1
    assert body["prompt"].replace("\u200b", "") == run("show", "r0", "--prompt").out
    assert "</s>" not in body["prompt"]


def test_a_huge_response_is_not_sent(run, stand_in):
    write_jsonl("a.jsonl", rows(1, response="word " * 2_000_000))
    run(*stand_in.grade, code=4)  # as nothing was graded
    assert [line["status"] for line in run("export").lines] == ["too_long"]
    assert stand_in.requests == []


def test_as_many_requests_run_at_once_as_were_asked_for(run, stand_in):
    stand_in.gather = 3
    write_jsonl("a.jsonl", rows(30))
    run(*stand_in.grade, "--concurrency", 3)
    assert stand_in.most_open == 3
    assert len(stand_in.requests) == 30


@pytest.mark.parametrize(
    ("faults", "code", "words"),
    [
        ([(500, {})] * 3, 4, "1 failed"),
        ([(503, {})] * 5, 1, "keeps answering 503"),
        ([(307, {"Location": "/elsewhere"})], 1, "not an OpenAI-compatible"),
    ],
)
def test_faults_never_quote_the_record(run, stand_in, faults, code, words):
    stand_in.faults = list(faults)
    result = run(*stand_in.grade, code=code)
    assert words in result.out + result.err
    assert "secret" not in result.out + result.err
    assert len(stand_in.requests) == len(faults)


def test_another_model_behind_the_same_address_is_refused(run, stand_in):
    stand_in.model = "other"
    assert "a different judge" in run(*stand_in.grade, code=1).err
    assert count("samples") == 0


@pytest.mark.parametrize("option", ["--server", "--cluster"])
def test_offline_allows_only_loopback(run, monkeypatch, option):
    monkeypatch.setattr(socket, "socket", None)  # so that a broken guard still reaches nothing
    monkeypatch.setattr(socket, "getaddrinfo", None)
    file = write_jsonl("a.jsonl", rows(1))
    assert (
        "only on loopback"
        in run("grade", file, option, "http://gpu.invalid:1", "--offline", code=2).err
    )


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["http://localhost:1/v1", "tcp://127.0.0.2:1", "[::1]:1"]))
    assert not any(
        map(is_loopback, ["http://127.0.0.1@x.invalid", "localhost.invalid:1", "http://["])
    )
