"""Labels, and the judge's agreement with them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats
from sklearn import metrics

from localjudge.rubrics import STARTER
from tests.helpers import ROOT, count, query, rows, spoiled, terse, write_jsonl
from tests.test_comparing import side_judge


@pytest.fixture
def grade(run, reader):
    def grade(name, records, *options):
        file = write_jsonl(f"{name}.jsonl", records)
        return run("grade", file, *reader, "--json", *(options or ("-r", "relevance"))).json

    return grade


def test_labels_from_a_column_and_a_file(grade, run):
    records = [row | {"human": 2 if n < 3 else 4} for n, row in enumerate(spoiled(rows(10), 2))]
    grade("a", records)
    assert "label" in run("agree", code=2).err
    assert run("label", "--column", "human", "--json").json["labels"] == 10
    result = run("agree", "--json").json["rubrics"]["relevance"]
    assert result["bias"] == {"value": pytest.approx(0.8), "ci": None}
    assert result["confusion"][4] == [0, 1, 0, 7, 0]
    assert result["disagreements"][0] == {"id": "r2", "judge": 5, "other": 2}

    Path("labels.csv").write_text("ID;Score\nr0;1\nr5;4,5\nr6;\n")
    run("label", "--file", "labels.csv", "--labeller", "second")
    assert (
        run("agree", "--labeller", "second", "--json").json["rubrics"]["relevance"]["bias"]["value"]
        == 0.25
    )
    for bad, cause in (("r1;7", "from 1 to 5"), ("nobody;3", "no record")):
        Path("labels.csv").write_text(f"id;score\nr2;1\n{bad}\n")
        error = run("label", "--file", "labels.csv", code=2).err
        assert "line 3" in error
        assert cause in error
    assert count("labels") == 12


def test_labelling_in_the_terminal_is_blind_and_resumes(grade, run, monkeypatch):
    grade("a", spoiled(rows(60, hint="secret"), 20))

    def answer(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        return run("label", "--count", 30).err

    first = answer("9\n" + "4\n" * 10 + "quit\n")
    assert "secret" not in first
    assert "relevance: " not in first
    assert "too few labels" in run("report").out
    assert "--- 11 of 30" in (second := answer("3\n" * 20))
    assert "--- 10 of 30" not in second
    people = run("report", "--json").json["rubrics"]["relevance"]["people"]
    assert people["labels"] == 30
    assert people["ci"][0] < 10 / 3 < people["ci"][1]

    grade("a", spoiled(rows(70, hint="secret"), 20))  # the sample was not drawn from these
    assert run("report", "--json").json["rubrics"]["relevance"]["people"]["mean"] is None


def test_labels_that_people_chose_give_no_estimate(grade, run):
    grade("a", [row | {"human": 4 if n < 35 else None} for n, row in enumerate(rows(40))])
    for options, mean in (((), None), (("--random",), 4)):
        run("label", "--column", "human", *options)
        assert run("report", "--json").json["rubrics"]["relevance"]["people"]["mean"] == mean


def test_agreement_on_pairs(run, tmp_path):
    records = [row | {"vote": n % 3} for n, row in enumerate(rows(30, response_b="Other."))]
    model = side_judge(tmp_path, {" A": 0.5, " B": 0.5})
    run("grade", write_jsonl("a.jsonl", records), "--pairwise", "-r", "relevance", "--model", model)
    assert "--codes" in run("label", "--column", "vote", code=2).err
    run("label", "--column", "vote", "--codes", "0,1,2")
    hits = sum(line["winner"] == "AB-"[line["metadata"]["vote"]] for line in run("export").lines)
    result = run("agree", "--json").json["rubrics"]["relevance"]
    assert (result["ties"], result["accuracy"]["value"]) == (10, hits / 20)
    assert "accuracy, without ties" in run("agree").out


def test_a_rubric_given_as_its_file_is_known_to_be_for_pairs(run, tmp_path):
    Path("tone.toml").write_text(STARTER)
    records = write_jsonl("a.jsonl", rows(2, response_b="Other.", vote="B"))
    model = side_judge(tmp_path, {" A": 1})
    run("grade", records, "--pairwise", "-r", "tone.toml", "--model", model)
    run("label", "-r", "tone.toml", "--column", "vote")
    assert run("agree", "--json").json["rubrics"]["tone"]["accuracy"]["value"] == 0


def test_two_judges(grade, run, dice):
    grade("a", spoiled(rows(30), 10))
    run("grade", "--model", dice)
    scores = [[line["score"] for line in run("export", f"a@{n}").lines] for n in (1, 2)]
    result = run("agree", "a@1", "a@2", "--json").json["rubrics"]["relevance"]
    assert result["pearson"]["value"] == pytest.approx(stats.pearsonr(*scores).statistic)
    assert "against dice.gguf (a@2)" in run("agree", "a@1", "a@2").out


def test_one_text_under_rubrics_of_its_own_has_a_label_for_each(grade, run):
    def skills(*names):
        scores = dict.fromkeys("12345", "So.")
        return [
            rows(1)[0]
            | {"id": name, "own_rubric": {"criteria": name, "scores": scores}, "human": n}
            for n, name in enumerate(names, start=1)
        ]

    def labelled(rubric):
        return run("agree", "-r", rubric, "--json").json["rubrics"][rubric]["confusion"][4]

    grade("a", skills("logic", "style", "facts"), "-r", "own", "-r", "relevance")
    for rubric in ("own", "relevance"):
        run("label", "-r", rubric, "--column", "human")
    assert (labelled("own"), labelled("relevance")) == ([1, 1, 1, 0, 0], [0, 1, 0, 0, 0])

    grade("a", skills("logic", "style", "tone"), "-r", "own")
    assert labelled("own") == [1, 1, 0, 0, 0]
    assert run("purge", "--id", "style", "--yes", "--json").json["labels"] == 1
    assert labelled("own") == [1, 0, 0, 0, 0]


def test_two_judges_agree_as_before_once_the_text_is_purged(grade, run, dice):
    grade("a", spoiled(rows(10), 4))
    run("grade", "--model", dice)
    before = run("agree", "a@1", "a@2", "--json").json["rubrics"]["relevance"]
    run("purge", "--before", "2999-01-01", "--yes")
    after = run("agree", "a@1", "a@2", "--json").json["rubrics"]["relevance"]
    assert (after["n"], after["confusion"]) == (10, before["confusion"])


def test_agreement_matches_scipy_and_scikit_learn(run, four, shared_data):
    scores = [
        item["gpt4_score"] for item in json.loads((shared_data / "vicuna_eval.json").read_bytes())
    ]
    first, second = ([three[n] for three in scores] for n in (0, 1))
    records = [row | {"again": score} for row, score in zip(rows(320), second, strict=True)]
    run("grade", write_jsonl("a.jsonl", records), *terse("good"), "--model", four)
    for row_id, score in enumerate(first, start=1):  # GPT-4's first scores, as the judge's
        query("update grades set score = ? where record_id = ?", score, row_id)
    run("label", "--column", "again")
    result = run("agree", "--json").json["rubrics"]["good"]
    expected = {
        "pearson": stats.pearsonr(first, second).statistic,
        "spearman": stats.spearmanr(first, second).statistic,
        "kendall": stats.kendalltau(first, second).statistic,
        "kappa": metrics.cohen_kappa_score(first, second, weights="quadratic"),
        "bias": (sum(first) - sum(second)) / 320,
    }
    for name, value in expected.items():
        assert result[name]["value"] == pytest.approx(value)
        assert result[name]["ci"][0] < value < result[name]["ci"][1]
    assert result["confusion"] == metrics.confusion_matrix(first, second).tolist()


def test_the_paper_table(dice, shared_data, tmp_path):
    files = [
        "--vicuna",
        shared_data / "vicuna_eval.json",
        "--autoj",
        shared_data / "autoj_pairwise_sample.json",
    ]
    options = ["--model", dice, "--sample", "4", "--db", tmp_path / "paper.db"]
    output = subprocess.check_output(
        [sys.executable, "-m", "devtools.paper_table", *files, *options], cwd=ROOT, text=True
    )
    assert [line.split()[-1] for line in output.splitlines()] == [
        "paper",
        "0.642",
        "73.8%",
        "dice.gguf.",
    ]
