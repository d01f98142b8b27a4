"""The kernel against numpy. KERNEL_FOLDER names another build of it, such as a sanitized one."""

import os
from contextlib import closing
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devtools import ggufs
from localjudge.engine import kernel, llama
from localjudge.engine.kernel import build
from localjudge.engine.kernel.graph import Q8_BLOCK, Graph
from localjudge.engine.kernel.session import Library, Session
from localjudge.engine.scheduler import Limits, Sequence, Span, Step
from tests.test_batching import PROMPTS, logits_of

pytestmark = pytest.mark.skipif(not build.is_x86(), reason="the kernel is for x86-64")


@pytest.fixture(scope="module", params=build.VARIANTS)
def library(request):
    folder = Path(os.environ.get("KERNEL_FOLDER", build.SOURCES))
    library = Library(request.param, folder / build.library_name(request.param))
    if not library.c.kernel_runs_here():
        pytest.skip(f"this processor lacks {request.param}")
    return library


def compute(library, operation, *inputs, threads=2, **settings):
    with closing(Session(library, threads)) as session, Graph() as graph, session.active():
        getattr(graph, operation)(*inputs, **settings)
        return graph.compute(session.backend)


def check_product(library, weights, tokens, threads=2):
    blocks = tokens.reshape(len(tokens), -1, 32)
    largest = np.abs(blocks).max(axis=2, keepdims=True)
    scales = (largest / np.float32(127)).astype(np.float16).astype(float)
    integers = np.rint(blocks * (np.float32(127) / np.where(scales > 0, largest, np.float32(1))))
    terms = np.einsum("tbi,rbi->trb", integers.astype(float), weights["values"].astype(float))
    terms *= scales[:, None, :, 0] * weights["scale"].astype(float)
    error = np.abs(
        compute(library, "product", weights, tokens, threads=threads) - terms.sum(axis=2)
    )
    assert (error <= 4e-6 * np.abs(terms).sum(axis=2)).all()


def random_weights(random, rows, blocks):
    weights = np.empty((rows, blocks), Q8_BLOCK)
    weights["scale"] = random.normal(0, 0.01, weights.shape)
    weights["values"] = random.integers(-128, 128, weights["values"].shape)
    return weights


@settings(max_examples=60)
@given(st.integers(1, 100), st.integers(1, 70), st.integers(1, 40), st.sampled_from([1, 2, 3]))
def test_products_of_odd_shapes(library, rows, blocks, tokens, threads):
    random = np.random.default_rng([rows, blocks, tokens])
    activations = random.standard_normal((tokens, 32 * blocks), np.float32)
    check_product(library, random_weights(random, rows, blocks), activations, threads)


def test_more_threads_than_work_or_cores(library):
    random = np.random.default_rng(0)
    activations = random.standard_normal((513, 64), np.float32)
    check_product(library, random_weights(random, 200, 2), activations, threads=16)


@pytest.mark.parametrize("weight", [-128, 127, 0])
@pytest.mark.parametrize("scale", [65504, -1, 6e-8, 0])
def test_products_of_extreme_values(library, weight, scale):
    weights = np.empty((17, 3), Q8_BLOCK)
    weights["scale"], weights["values"] = scale, weight
    sizes = np.array([8e6, -8e6, 1, -1, 1e-4, 1e-30, 1e-44, 0], np.float32)
    check_product(library, weights, np.repeat(sizes[:, None], 96, axis=1))


def test_every_pattern_of_signs_against_the_largest_weights(library):
    weights = np.empty((16, 1), Q8_BLOCK)
    weights["scale"] = 1
    weights["values"][:, 0] = np.tile(list(product([-128, 127], repeat=4)), 8)
    tokens = np.tile(np.array(list(product([-127, 0, 127], repeat=4)), np.float32), 8)
    result = compute(library, "product", weights, tokens)
    assert (result == tokens @ weights["values"][:, 0].T).all()


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_what_is_not_a_number_spoils_only_its_own_token(library, poison):
    tokens = np.ones((3, 64), np.float32)
    tokens[1, 5] = poison
    result = compute(library, "product", random_weights(np.random.default_rng(0), 9, 2), tokens)
    assert np.isnan(result).sum(axis=1).tolist() == [0, 9, 0]


@settings(max_examples=60)
@given(
    st.integers(1, 20),
    st.integers(1, 200),
    st.sampled_from([64, 128, 192, 256]),
    st.sampled_from([(2, 1), (9, 3), (8, 2), (14, 2)]),
    st.sampled_from([0.02, 0.5, 1]),
    st.sampled_from([0.1, 30]),
)
def test_attention(library, tokens, cells, width, heads, density, scale):
    random = np.random.default_rng([tokens, cells, width])
    queries = random.standard_normal((heads[0], tokens, width), np.float32)
    keys, values = random.standard_normal((2, heads[1], cells, width)).astype(np.float16)
    visible = random.random((tokens, cells)) < density
    shared_keys, shared_values = (np.repeat(x, heads[0] // heads[1], 0) for x in (keys, values))
    scores = np.where(visible, queries.astype(float) @ shared_keys.swapaxes(1, 2) * scale, -1e30)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True)) * visible
    expected = weights @ shared_values / np.maximum(weights.sum(axis=2, keepdims=True), 1e-30)

    unseen = ~visible.any(axis=0)  # a real cache holds leftovers there
    keys[:, unseen] = values[:, unseen] = np.nan
    mask = np.where(visible, 0, -np.inf).astype(np.float16)
    result = compute(library, "attention", queries, keys, values, mask, scale=scale)
    assert np.abs(result - expected.swapaxes(0, 1)).max() < 1e-4 * max(scale, 0.1)


@pytest.mark.parametrize(("cost", "fault"), [(0.9, None), (1.1, kernel.SLOWER)])
def test_the_self_check_chooses_the_kernel_if_it_is_faster(library, monkeypatch, cost, fault):
    """The clock moves by `cost` for an operation that the kernel really took, and else by 1."""
    sessions, times, compute = [], [], Graph.compute

    def open_session(*given, **named):
        sessions.append(Session(*given, **named))
        return sessions[-1]

    def timed_compute(graph, backend):
        before = sessions[-1].calls
        result = compute(graph, backend)
        times.append(1 if sessions[-1].calls == before else cost)
        return result

    monkeypatch.setattr(kernel, "Session", open_session)
    monkeypatch.setattr(Graph, "compute", timed_compute)
    monkeypatch.setattr(kernel, "time", SimpleNamespace(perf_counter=lambda: sum(times)))
    assert kernel._self_check(library) == fault
    assert times[:4] == [cost, 1, cost, 1]  # both operations were compared with llama.cpp's


@pytest.fixture(scope="module")
def model(model_folder):
    with closing(llama.Model(ggufs.tiny(model_folder / "q8.gguf", quantised=True))) as model:
        yield model


@pytest.mark.parametrize(("tokens", "products"), [(1, 0), (2, 0), (3, 2 * 7 + 1)])
def test_it_takes_every_product_but_the_thinnest(library, model, tokens, products):
    step = Step(spans=[Span(Sequence([5], 0, slot=n), 0, 1, True) for n in range(tokens)])
    with (
        closing(Session(library, 2)) as session,
        closing(llama.Context(model, Limits(256, 8, 32), 2, session)) as context,
    ):
        context.run(step)
        assert session.calls == {"products": products, "attentions": 2}


def test_llama_cpp_calls_it_and_gets_its_own_answers(library, model):
    with closing(Session(library, 2)) as session:
        ours, _, preemptions = logits_of(model, Limits(256, 8, 32), PROMPTS, session)
        calls = session.calls
        stock, _, _ = logits_of(model, Limits(256, 8, 32), PROMPTS)
        assert session.calls == calls
    assert preemptions
    assert min(calls.values()) > 500
    assert np.abs(ours - stock).mean() < 0.03 * stock.std()
