"""Drive tasks through an engine, as many at once as it has room for."""

import threading
from collections.abc import Callable, Generator, Iterable
from typing import Protocol

from localjudge.engine import Answer, Engine, Ticket
from localjudge.errors import LocalJudgeError
from localjudge.judge.tasks import Task, sample_of
from localjudge.records import Grade, Sample

# Duplicates wait for a sample without filling the engine, so their number needs its own limit.
_MOST_TASKS = 4096


class SampleCache(Protocol):
    """Keeps finished samples. A dict will do."""

    def get(self, key: str, /) -> Sample | None: ...

    def __setitem__(self, key: str, sample: Sample, /) -> None: ...


class LazyEngine:
    """Opened when first needed. Streams share it, from one thread or many, by holding `lock`."""

    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        self._open = open_engine
        self.current: Engine | None = None
        self.lock = threading.RLock()

    def get(self) -> Engine:
        with self.lock:
            self.current = self.current or self._open()
            return self.current

    def close(self) -> None:
        with self.lock:
            engine, self.current = self.current, None
            if engine:
                engine.close()


class Stream:
    def __init__(
        self,
        shared: LazyEngine,
        cache: SampleCache | None,
        progress: Callable[[float], None] | None,
    ) -> None:
        self._shared, self._cache, self._progress = shared, cache, progress
        self._engine: Engine | None = None
        self._tasks: list[Task] = []
        self._tickets: dict[str, Ticket] = {}

    def grades(self, tasks: Iterable[Task]) -> Generator[Grade, None, None]:
        try:
            for task in tasks:
                self._start(task)
                if task.complete:
                    yield task.grade()
                    continue
                self._tasks.append(task)
                while self._tasks and not self._has_room():
                    yield from self._step()
            while self._tasks:
                yield from self._step()
        finally:
            with self._shared.lock:
                if self._engine and self._engine is self._shared.current:
                    for ticket in self._tickets.values():
                        self._engine.cancel(ticket)

    def _has_room(self) -> bool:
        return len(self._tasks) < _MOST_TASKS and self._live_engine().has_room

    def _live_engine(self) -> Engine:
        if self._tickets and self._engine is not self._shared.current:
            raise LocalJudgeError("The judge was closed while it was grading.")
        self._engine = self._shared.get()
        return self._engine

    def _start(self, task: Task) -> None:
        for key, request in task.requests.items():
            if key in self._tickets:
                continue
            if self._cache is not None and (sample := self._cache.get(key)):
                task.results[key] = sample
                continue
            with self._shared.lock:
                self._tickets[key] = self._live_engine().submit(request)
            task.generated = True

    def _step(self) -> Generator[Grade, None, None]:
        with self._shared.lock:
            engine = self._live_engine()
            if not any(ticket.outcome for ticket in self._tickets.values()):
                try:
                    engine.step(self._tick)
                except BaseException:
                    self._shared.close()  # the cache is in an unknown state
                    raise
        for key, ticket in list(self._tickets.items()):
            if outcome := ticket.outcome:
                del self._tickets[key]
                result = sample_of(outcome) if isinstance(outcome, Answer) else outcome
                if self._cache is not None and isinstance(result, Sample):
                    self._cache[key] = result
                for task in self._tasks:
                    if key in task.requests:
                        task.results[key] = result
        for task in [task for task in self._tasks if task.complete]:
            self._tasks.remove(task)
            yield task.grade()

    def _tick(self) -> None:
        if self._progress:
            self._progress(sum(self._share_done(task) for task in self._tasks))

    def _share_done(self, task: Task) -> float:
        done = [1 if key in task.results else self._tickets[key].progress for key in task.requests]
        return sum(done) / len(done)
