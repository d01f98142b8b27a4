"""The kernel can only help: whatever is wrong with it, grading goes on without."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from devtools import ggufs
from localjudge.engine import kernel, llama
from localjudge.engine.kernel import build
from localjudge.engine.kernel.graph import Graph
from tests.helpers import ROOT, query, rows, write_jsonl

pytestmark = pytest.mark.skipif(not build.is_x86(), reason="the kernel is for x86-64")


@pytest.fixture
def engine_of(run, model_folder):
    model = ggufs.tiny(model_folder / "q8-choice.gguf", quantised=True)

    def engine_of(*options):
        kernel._best_here.cache_clear()
        file = write_jsonl("a.jsonl", rows(1))
        summary = run("grade", file, "--model", model, "--max-tokens", 3, "--json", *options).json
        assert summary["graded"] == 2
        return json.loads(query("select engine from runs")[-1][0])

    yield engine_of
    kernel._best_here.cache_clear()


def test_a_run_records_its_path(engine_of, monkeypatch):
    if kernel.call("cpu_has_amx_int8", result=kernel.c_int):
        pytest.skip("llama.cpp's AMX path is preferred here")
    monkeypatch.setattr(kernel, "_best_time", lambda _: 1)
    engine = engine_of()
    assert engine["kernel"] in build.VARIANTS
    assert min(engine["kernel_calls"].values()) > 0


def test_turned_off(engine_of):
    engine = engine_of("--no-kernel")
    assert (engine["kernel"], engine["kernel_reason"]) == (None, "the kernel was turned off")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("arm", "for x86-64"),
        ("version", "not for llama-cpp-python 9.9"),
        ("unbuilt", "was not built"),
        ("old cpu", "lacks AVX2"),
        ("wrong", "numerical self-check"),
        ("slow", "faster"),
    ],
)
def test_faults_fall_back_to_stock(engine_of, monkeypatch, fault, reason):
    noise, times = np.random.default_rng(0), iter([2, 1])
    patches = {
        "arm": [(build, "is_x86", lambda: False)],
        "version": [(llama, "VERSION", "9.9")],
        "unbuilt": [(kernel, "built_libraries", list)],
        "old cpu": [
            (built.c, "kernel_runs_here", lambda: False) for built in kernel.built_libraries()
        ],
        "wrong": [(Graph, "compute", lambda *_: noise.random(9))],
        "slow": [(kernel, "_best_time", lambda _: next(times))],
    }
    for patch in patches[fault]:
        monkeypatch.setattr(*patch)
    engine = engine_of()
    assert engine["kernel"] is None
    assert reason in engine["kernel_reason"] or "AMX" in engine["kernel_reason"]


def test_clean_under_the_sanitizers(tmp_path):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("needs GCC on Linux")
    flags = ["-g", "-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"]
    for variant in build.VARIANTS:
        build.build(variant, tmp_path, [*flags, "-fno-sanitize-recover=all"])
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    variables = {
        "KERNEL_FOLDER": str(tmp_path),
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself frees little at exit
    }
    command = [sys.executable, "-m", "pytest", "-qs", "tests/test_kernel.py"]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()[-4000:]
