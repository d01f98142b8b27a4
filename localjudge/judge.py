"""Records and rubrics in, grades out. The judge knows no database."""

import copy
import math
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from localjudge import prompts
from localjudge.backends import Backend, choose_backend
from localjudge.engine import Options, Sampling
from localjudge.errors import InputError
from localjudge.identity import Identity
from localjudge.records import Grade, Record
from localjudge.rubrics import IN_TEMPLATE, OWN, Rubric, load_rubric
from localjudge.speeds import Speed
from localjudge.streaming import LazyEngine, SampleCache, Stream
from localjudge.tasks import tasks_for

RubricLike = Rubric | str | os.PathLike[str]


class Judge:
    """Grades records, on this machine unless given a `server` or a `cluster`.

    `model` is a name from `localjudge models list`, pulled now if need be, or a GGUF's path. It is
    Prometheus 2 7B by default. `template` is the jinja2 source of a prompt of your own.
    The weights are loaded when first needed, and freed by `close` or the end of a `with` block.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        max_tokens: int | None = None,
        temperature: float = 1.0,
        seed: int = 0,
        threads: int | None = None,
        gpu_layers: int | Literal["all"] = 0,
        kernel: bool = True,
        offline: bool = False,
        template: str | None = None,
        server: str | None = None,
        concurrency: int = 8,
        cluster: str | None = None,
    ) -> None:
        _check_count("max_tokens", max_tokens)
        _check_count("threads", threads)
        _check_count("concurrency", concurrency)
        template = prompts.checked_template(template)
        if not (math.isfinite(temperature) and temperature >= 0):
            raise InputError("temperature must be 0 or more.")
        if gpu_layers != "all" and not (isinstance(gpu_layers, int) and gpu_layers >= 0):
            raise InputError('gpu_layers must be 0 or more, or "all".')
        backend = self._backend = choose_backend(
            model,
            Options(threads, -1 if gpu_layers == "all" else gpu_layers, kernel),
            server=server,
            concurrency=concurrency,
            cluster=cluster,
            offline=offline,
        )
        sampling = Sampling(
            max_tokens or backend.max_tokens or Sampling.max_tokens, float(temperature)
        )
        self._identity = Identity(
            model=backend.model,
            wrapper=backend.wrapper,
            template=template,
            sampling=sampling,
            seed=seed,
            name=backend.name,
            notice=backend.notice,
        )
        self._engine = LazyEngine(lambda: backend.open(sampling))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model. Grading again loads it again."""
        self._engine.close()

    def grade(
        self,
        record: Record,
        rubric: RubricLike = IN_TEMPLATE,
        *,
        samples: int = 1,
        pairwise: bool = False,
    ) -> Grade:
        """Grade one record. For more than one, `stream` is several times faster."""
        (grade,) = self.stream([record], [rubric], samples=samples, pairwise=pairwise)
        return grade

    def stream(
        self,
        records: Iterable[Record],
        rubrics: Sequence[RubricLike] | RubricLike = IN_TEMPLATE,
        *,
        samples: int = 1,
        pairwise: bool = False,
        cache: SampleCache | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Generator[Grade, None, None]:
        """Yield a grade for each record and rubric, in the order in which they finish.

        Records are read only as there is room for them. A sample found in `cache` is not generated
        again, and each new one is put there. `progress` hears, a few times a second, how many
        grades' worth of work is done on those not yet yielded.
        """
        _check_count("samples", samples)
        listed = [rubrics] if isinstance(rubrics, Rubric | str | os.PathLike) else rubrics
        loaded = [_load(rubric) for rubric in listed]
        if IN_TEMPLATE in loaded and prompts.uses_rubric(self._identity.template):
            raise InputError("Give a rubric. Only a template that has its own can do without.")
        tasks = (
            task
            for record in records
            for task in tasks_for(record, loaded, self._identity, samples, pairwise)
        )
        return Stream(self._engine, cache, progress).grades(tasks)


# For the rest of the package. These are functions to keep them off the public class.


def identity_of(judge: Judge) -> Identity:
    return judge._identity


def backend_of(judge: Judge) -> Backend:
    return judge._backend


def speed_of(judge: Judge) -> Speed | None:
    """None unless the model runs in this process."""
    local = judge._backend.local
    return Speed(judge._identity.model, local[1]) if local else None


def engine_facts(judge: Judge) -> dict[str, Any] | None:
    """How the loaded engine is set up, and the work that it has done."""
    engine = judge._engine.current
    return engine.describe() if engine else None


def with_template(judge: Judge, template: str | None) -> Judge:
    """Another judge on the same loaded model."""
    twin = copy.copy(judge)
    twin._identity = replace(judge._identity, template=prompts.checked_template(template))
    return twin


def _load(rubric: RubricLike) -> Rubric | None:
    if isinstance(rubric, Rubric):
        return rubric
    return None if rubric == OWN else load_rubric(rubric)


def _check_count(name: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int) and value >= 1):
        raise InputError(f"{name} must be a whole number, 1 or more.")
