"""A run's outcome as JUnit XML: a test for each rubric, and one for each check of a gate."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from localjudge.report import phrases
from localjudge.report.summary import Summary
from localjudge.report.terminal import printable


def junit_xml(status: Summary) -> str:
    """`status` is a summary, an error, or both."""
    suite = Element("testsuite", name=printable(f"localjudge {status.get('dataset', '')}".strip()))

    def case(group: str, name: str, message: str, fault: str | None) -> None:
        test = SubElement(suite, "testcase", classname=f"localjudge.{group}", name=printable(name))
        if fault:
            SubElement(test, fault, message=printable(message))
        SubElement(test, "system-out").text = printable(
            " ".join([message, *status.get("notices", ())])
        )

    if "error" in status:
        case("run", "run", status["error"], "error")
    rubrics = status.get("rubrics", {})
    nothing_graded = not any(rubric["n"] for rubric in rubrics.values())
    for name, rubric in rubrics.items():
        result = phrases.number(rubric["win_rate" if rubric["pairwise"] else "mean"])
        parts = [
            f"{result} ({phrases.interval(rubric['ci'])}) from {rubric['n']:,} grades",
            phrases.caveats(rubric),
        ]
        incomplete = nothing_graded or rubric["pending"] or rubric["failed"]
        case("rubrics", name, "; ".join(filter(None, parts)) + ".", "error" if incomplete else None)
    for check in (status.get("gates") or {}).get("checks", ()):
        name = " ".join(filter(None, (check["gate"], check["rubric"])))
        case("gates", name, check["message"], None if check["passed"] else "failure")

    for attribute, path in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("errors", "*/error"),
    ):
        suite.set(attribute, str(len(suite.findall(path))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
