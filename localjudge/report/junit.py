"""A run's outcome as JUnit XML: a test for each rubric, and one for each check of a gate."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from localjudge.report import phrases
from localjudge.report.figures import headline
from localjudge.report.summary import Summary
from localjudge.system.escaping import printable

_FAULTS = {"passed": None, "failed": "failure", "undecided": "error"}


def junit_xml(summary: Summary | None, error: str | None) -> str:
    """Return the XML for a run that gave a summary, an error, or both."""
    title = f"localjudge {summary.dataset}" if summary else "localjudge"
    suite = Element("testsuite", name=printable(title))
    notices = summary.notices if summary else []

    def case(group: str, name: str, message: str, fault: str | None) -> None:
        test = SubElement(suite, "testcase", classname=f"localjudge.{group}", name=printable(name))
        if fault:
            SubElement(test, fault, message=printable(message))
        SubElement(test, "system-out").text = printable(" ".join([message, *notices]))

    if error:
        case("run", "run", error, "error")
    rubrics = {name: rubric.figures for name, rubric in summary.rubrics.items()} if summary else {}
    nothing_graded = not any(figures.counts.n for figures in rubrics.values())
    for name, figures in rubrics.items():
        result = f"{phrases.number(headline(figures))} ({phrases.interval(figures.ci)})"
        parts = [f"{result} from {figures.counts.n:,} grades", phrases.caveats(figures)]
        incomplete = nothing_graded or figures.counts.pending or figures.counts.failed
        case("rubrics", name, "; ".join(filter(None, parts)) + ".", "error" if incomplete else None)
    gates = summary and summary.gates
    for check in gates.checks if gates else ():
        # A test keeps its name from night to night, so only a backlog's checks name their batch.
        is_backlog = gates and check.batch not in (None, *gates.batches[-1:])
        words = (check.gate, check.rubric, f"batch {check.batch}" if is_backlog else None)
        name = " ".join(filter(None, words))
        case("gates", name, phrases.check_sentence(check), _FAULTS[check.outcome])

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
