"""Grade LLM and RAG answers with the Prometheus 2 judge, on your own CPU.

The names in `__all__` are the public API. Submodules are internal.
"""

from localjudge.errors import InputError, LocalJudgeError
from localjudge.judge import Judge
from localjudge.records import Grade, Record, Sample
from localjudge.rubrics import Rubric, load_rubric

__all__ = [
    "Grade",
    "InputError",
    "Judge",
    "LocalJudgeError",
    "Record",
    "Rubric",
    "Sample",
    "load_rubric",
]
