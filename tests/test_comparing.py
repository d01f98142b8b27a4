import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats
from sklearn import metrics

from devtools import ggufs
from devtools.ggufs import END, START
from localjudge.records import winner_of
from localjudge.rubrics import STARTER
from tests.helpers import ROOT, count, query, rows, spoiled, terse, write_jsonl


@pytest.fixture
def grade(run, reader):
    def grade(name, records, *options):
        file = write_jsonl(f"{name}.jsonl", records)
        return run("grade", file, *reader, "--json", *(options or ("-r", "relevance"))).json

    return grade


def test_a_summary_by_metadata(grade, run):
    records = [row | {"team": {"name": "xy"[n // 4]}} for n, row in enumerate(spoiled(rows(8), 2))]
    summary = grade("a", records, "-r", "relevance", "--by", "team.name")["rubrics"]["relevance"]
    assert (summary["mean"], summary["share"]) == (4, 0.8)
    assert summary["distribution"] == {"1": 2, "2": 0, "3": 0, "4": 0, "5": 6}
    assert summary["sd"] == pytest.approx(stats.tstd([1] * 2 + [5] * 6))
    assert {team: one["mean"] for team, one in summary["by"].items()} == {"x": 3, "y": 5}
    assert "- x" in run("report", "--by", "team.name").out
    assert "columns: team" in run("report", "--by", "teem", code=2).err


def test_more_samples_reuse_the_first_and_leave_the_record_the_unit(run, dice):
    arguments = [
        "grade",
        write_jsonl("a.jsonl", rows(6)),
        "-r",
        "relevance",
        "--model",
        dice,
        "--json",
    ]
    run(*arguments)
    first = query("select * from samples")
    assert run(*arguments, "--samples", 3).json["rubrics"]["relevance"]["n"] == 6
    assert (query("select * from samples")[:6], count("samples")) == (first, 18)
    means = query("select avg(answer) from samples group by prompt_hash order by 1")
    assert sorted(line["score"] for line in run("export").lines) == pytest.approx(
        [m for (m,) in means]
    )


def side_judge(folder, odds):
    script = {START: {" [RESULT]": 1}, " [RESULT]": odds} | {side: {END: 1} for side in odds}
    return ggufs.scripted(folder / "sides.gguf", script)


def test_a_judge_that_always_answers_a_is_inconclusive(run, tmp_path):
    file = write_jsonl(
        "a.jsonl", [*rows(5, response_b="Other."), {"instruction": "Q", "response": "A"}]
    )
    model = side_judge(tmp_path, {" A": 1})
    summary = run("grade", file, "--pairwise", "-r", "relevance", "--model", model, "--json").json
    pairs = summary["rubrics"]["relevance"]
    assert pairs["winners"] == {"A": 0, "inconclusive": 5, "B": 0}
    assert (pairs["win_rate"], pairs["followed_position"], pairs["missing_field"]) == (0.5, 1, 1)
    line = run("export").lines[0]
    assert (line["winner"], line["score"]) == ("inconclusive", None)
    assert line["probabilities"] == pytest.approx({"A": 0.5, "B": 0.5})
    assert "A's win rate" in run("report").out


@pytest.mark.parametrize(
    ("answers", "winner"),
    [("AB", "A"), ("BA", "B"), ("BB", "inconclusive"), ("AABBBA", "A"), ("ABBB", "inconclusive")],
)
def test_a_winner_needs_both_orders(answers, winner):
    assert winner_of(list(answers)) == winner


def test_compare_two_datasets(grade, run):
    before = rows(24, reference="R")
    after = spoiled(rows(25, reference="R"), 12)[1:]
    after[-2]["reference"], after[-3]["reference"] = "Other", None
    for name, records in (("old", before), ("new", after[::-1])):
        grade(name, records, "-r", "correctness")
    result = run("compare", "old", "new", "--json").json["rubrics"]["correctness"]
    assert (result["n"], result["difference"], result["verdict"]) == (
        21,
        pytest.approx(-44 / 21),
        "worse",
    )
    assert result["regressions"][0] == {"id": "r1", "a": 5, "b": 1}
    assert [
        result[key] for key in ("only_in_a", "only_in_b", "no_grade", "different_reference")
    ] == [1] * 4
    assert "B is better" in run("compare", "new", "old").out


def test_compare_two_runs_without_ids(grade, run):
    records = [{"instruction": f"Q{n % 9}", "response": f"A{n}"} for n in range(10)]
    grade("a", records)
    grade("a", spoiled([row | {"response": "New."} for row in records], 1))
    result = run("compare", "a@1", "a@2", "--json").json["rubrics"]["relevance"]
    assert (result["n"], result["fell"], result["verdict"]) == (10, 1, "cannot tell")
    assert f"about {result['records_needed']} records would" in run("compare", "a@1", "a@2").out


def test_compare_refuses_another_judge_or_rubric(grade, run, four):
    Path("relevance.toml").write_text(STARTER)
    grade("a", rows(2))
    grade("a", rows(2), "--seed", 1)
    grade("a", rows(2), "-r", "relevance.toml")
    grade("a", rows(2), "-r", "honesty")
    run("grade", "-r", "relevance", "--model", four)
    causes = ["differ in seed", "'relevance' differs", "no rubric in common", "and four.gguf"]
    for number, cause in enumerate(causes, start=2):
        assert cause in run("compare", "a@1", f"a@{number}", code=2).err


def test_compare_head_to_head(run, tmp_path):
    run("import", write_jsonl("old.jsonl", rows(30, context=["old passage"])))
    run("import", write_jsonl("new.jsonl", rows(31, context=["new passage"], response="New.")))
    arguments = [
        "compare",
        "old",
        "new",
        "--pairwise",
        "--model",
        side_judge(tmp_path, {" A": 0.5, " B": 0.5}),
    ]
    assert "needs the context" in run(*arguments, "-r", "faithfulness", code=2).err
    duel = run(*arguments, "-r", "helpfulness", "--json").json
    winners = duel["rubrics"]["helpfulness"]["winners"]
    assert min(winners.values()) > 0
    assert duel["rubrics"]["helpfulness"]["win_rate"] == pytest.approx(
        (winners["B"] + winners["inconclusive"] / 2) / 30
    )
    assert (duel["graded"], duel["only_in_b"], duel["different_context"]) == (30, 1, 30)
    prompt = run("show", "r0", "--dataset", "old vs new", "--prompt", "--pairwise").out
    assert "Response A:\nAnswer 0.\n\n###Response B:\nNew." in prompt
    assert "passage" not in prompt
    assert "30 reused" in run(*arguments, "-r", "helpfulness").out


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
