"""Which rubrics a run uses."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from localjudge import prompts
from localjudge.errors import InputError
from localjudge.rubrics import IN_TEMPLATE, OWN, builtin_names, load_rubric, rubric_path
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset, any_record
from localjudge.store.runs import RubricChoice, rubric_runs_of, run_ids
from localjudge.system.progress import notice

_DEFAULTS = ("correctness", "relevance", "logical-robustness")


def load_choices(names_or_paths: Sequence[str]) -> list[RubricChoice]:
    """Load what `-r` gives, each rubric once."""
    choices = list(dict.fromkeys(map(load_choice, names_or_paths)))
    for name, count in Counter(choice.name for choice in choices).items():
        if count > 1:
            raise InputError(f"Two different rubrics are called '{name}'. Rename one's file.")
    return choices


def load_choice(name_or_path: str) -> RubricChoice:
    if name_or_path == OWN:
        return RubricChoice(OWN, None)
    builtin = name_or_path in builtin_names()
    source = name_or_path if builtin else str(rubric_path(name_or_path).absolute())
    return RubricChoice(source, load_rubric(name_or_path))


def usual_choices(
    store: Store, dataset: Dataset, template: str | None = None
) -> list[RubricChoice]:
    """Return the rubrics last used on the dataset, as their files now stand, or the defaults."""
    if not prompts.uses_rubric(prompts.checked_template(template)):
        return [RubricChoice(IN_TEMPLATE.name, IN_TEMPLATE)]
    for run_id in reversed(run_ids(store, dataset).values()):
        used = [rubric_run.choice for rubric_run in rubric_runs_of(store, dataset, run_id)]
        if used[0].rubric != IN_TEMPLATE:
            return list(map(_reload, used))
    names = [OWN] if any_record(store, dataset, "own_rubric") else []
    if not names or any_record(store, dataset, "own_rubric", has=False):
        names += _DEFAULTS
        if not any_record(store, dataset, "reference"):
            notice("No record has a reference, so correctness is left out.")
            names.remove("correctness")
    return load_choices(names)


def _reload(choice: RubricChoice) -> RubricChoice:
    if not choice.source:  # it came from a baseline file
        return choice
    if Path(choice.source).is_absolute() and not Path(choice.source).is_file():
        notice(f"{choice.source} is gone; using the copy of that rubric in the store.")
        return choice
    return load_choice(choice.source)
