"""Scripted judges, and a check, that the tests of each real server share."""

from pathlib import Path

import pytest

from devtools import ggufs
from devtools.ggufs import END, FORCED, START
from tests.helpers import rows, terse, write_jsonl

UNDECIDED = "It says [RESULT] 5 falsely."
CHATML = (
    "{% for message in messages %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def undecided(path):
    """A judge that ends with no verdict. Forced, it would say 7, and of the legal scores 2."""
    script = {
        START: {UNDECIDED: 0.99, " ": 0.01},
        UNDECIDED: {END: 1},
        FORCED: {"7": 0.9, "2": 0.1},
    }
    return ggufs.scripted(path, script, chat_template=CHATML)


def knows_its_wrapper(path):
    """A judge that gives 5 after ChatML's last newline, and 1 after any other wrapper."""
    script = {START: {"No. [RESULT] 1": 1}, "\n": {"Yes. [RESULT] 5": 1}}
    script |= {text: {END: 1} for text in ("No. [RESULT] 1", "Yes. [RESULT] 5")}
    return ggufs.scripted(path, script, chat_template=CHATML)


def leaning(path):
    """A judge that leans 3 to 1 towards 4 over 2, and towards "Yes" over "No"."""
    script = {START: {" ": 0.2, " Yes": 0.6, " No": 0.2}, FORCED: {"7": 0.6, "4": 0.3, "2": 0.1}}
    return ggufs.scripted(path, script, chat_template=CHATML)


def check_probabilities(run, *server):
    """Grade with `leaning` and no feedback, and check the probabilities of digits and of words."""
    Path("p.toml").write_text("feedback = false")
    rubrics = [*terse("good"), "--criterion", "kind=Is it kind?"]
    run("grade", write_jsonl("a.jsonl", rows(1)), *rubrics, "--profile", "p.toml", *server)
    found = {line["rubric"]: line["probabilities"] for line in run("export").lines}
    assert found["good"] == pytest.approx({"1": 0, "2": 0.25, "3": 0, "4": 0.75, "5": 0}, abs=0.01)
    assert found["kind"] == pytest.approx({"0": 0.25, "1": 0.75}, abs=0.01)
