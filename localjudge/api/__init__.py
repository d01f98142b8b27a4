"""`evaluate` and its `Results`: what `grade`, `report` and `compare` do, from Python."""

from localjudge.api.evaluation import evaluate
from localjudge.api.results import Results

__all__ = ["Results", "evaluate"]
