"""Decides what goes into the next batch. Pure: it only describes work for a cache.

The cache is a pool of cells, one for each token. A sequence in a slot holds a list of cells, and
sequences with a common prefix hold the same ones.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne

# A sequence that has outlived the usual length is still expected to grow by this much.
_LEAST_GROWTH = 16
# A shorter gain is not worth waiting a step for.
_WORTH_WAITING = 8


@dataclass(frozen=True)
class Limits:
    cells: int
    slots: int
    rows: int
    """Tokens in one batch. At least `slots`."""


@dataclass(eq=False)
class Sequence:
    """Its owner appends to `tokens`; the scheduler brings the cache up to date with them."""

    tokens: list[int]
    expected_length: int
    slot: int = -1
    cells: list[int] = field(default_factory=list)
    donor: "Sequence | None" = None
    """Will lend the first `borrowed` cells, once it has computed them."""
    borrowed: int = 0

    @property
    def uncached(self) -> int:
        return len(self.tokens) - max(len(self.cells), self.borrowed)

    @property
    def expected_growth(self) -> int:
        return self.uncached + max(self.expected_length - len(self.tokens), _LEAST_GROWTH)


@dataclass(frozen=True)
class Clear:
    slot: int


@dataclass(frozen=True)
class Share:
    source: int
    target: int
    length: int


@dataclass(frozen=True)
class Span:
    """Tokens `start` to `end` of a sequence, to be computed."""

    sequence: Sequence
    start: int
    end: int
    wants_logits: bool


@dataclass
class Step:
    """Apply the edits in order, then compute the spans as one batch."""

    edits: list[Clear | Share] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)


class Scheduler:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self.preemptions = 0
        # Finished sequences stay until their room is needed: later prompts may share with them.
        self._idle: deque[Sequence] = deque()
        self._free_slots = list(reversed(range(limits.slots)))
        self._holders: Counter[int] = Counter()
        self._new_cells = count()
        self._step = Step()

    def add(self, sequence: Sequence) -> None:
        """The sequence must fit the pool alone, however long it grows."""
        self.waiting.append(sequence)

    def finish(self, sequence: Sequence) -> None:
        if sequence in self.running:
            self.running.remove(sequence)
            sequence.donor = None
            self._idle.append(sequence)
        else:
            self.waiting.remove(sequence)

    def schedule(self) -> Step:
        """The next step. It has at least one span while any sequence is unfinished."""
        self._admit()
        while not self._make_room(self._plan_rows()):
            self._preempt_youngest()
        step, self._step = self._step, Step()
        for sequence, rows in self._plan_rows().items():
            start = len(sequence.cells)
            self._hold(sequence, [next(self._new_cells) for _ in range(rows)])
            step.spans.append(Span(sequence, start, start + rows, sequence.uncached == 0))
        return step

    def _admit(self) -> None:
        """Start waiting sequences, in order, while their expected length fits."""
        self._settle_loans()
        while self.waiting and len(self.running) < self.limits.slots:
            sequence = self.waiting[0]
            donor, length = self._best_donor(sequence)
            if self.running and not self._fits(sequence, donor, length):
                return
            self.waiting.popleft()
            if not self._free_slots:
                victim = next((idle for idle in self._idle if idle is not donor), self._idle[0])
                self._evict(victim)
                donor, length = self._best_donor(sequence)
            sequence.slot = self._free_slots.pop()
            sequence.donor, sequence.borrowed = donor, length
            self.running.append(sequence)
            self._settle_loans()

    def _fits(self, sequence: Sequence, donor: Sequence | None, length: int) -> bool:
        held = set().union(*(running.cells for running in self.running))
        held.update(donor.cells[:length] if donor else ())
        promised = sum(running.expected_growth for running in self.running)
        return len(held) + promised + sequence.expected_growth - length <= self.limits.cells

    def _best_donor(self, sequence: Sequence) -> tuple[Sequence | None, int]:
        best, best_length, best_gain = None, 0, 0
        for other in (*self.running, *self._idle):
            # The last token is always computed afresh, for its logits.
            length = min(common_prefix(sequence.tokens, other.tokens), len(sequence.tokens) - 1)
            ready = min(length, len(other.cells))
            if other in self._idle or length - ready < _WORTH_WAITING:
                length = ready
            gain = length if length == ready else length - _WORTH_WAITING + 1
            if gain > best_gain:
                best, best_length, best_gain = other, length, gain
        return best, best_length

    def _settle_loans(self) -> None:
        for sequence in self.running:
            donor = sequence.donor
            if donor is None:
                continue
            if len(donor.cells) < sequence.borrowed and donor in self.running:
                continue
            sequence.borrowed = min(sequence.borrowed, len(donor.cells))
            sequence.donor = None
            if sequence.borrowed:
                self._hold(sequence, donor.cells[: sequence.borrowed])
                self._step.edits.append(Share(donor.slot, sequence.slot, sequence.borrowed))

    def _plan_rows(self) -> dict[Sequence, int]:
        """A row for each generating sequence, then pieces of prompts, oldest first."""
        ready = [sequence for sequence in self.running if sequence.donor is None]
        plan: dict[Sequence, int] = {}
        room = self.limits.rows
        for sequence in sorted(ready, key=lambda sequence: sequence.uncached > 1):
            if rows := min(sequence.uncached, room):
                plan[sequence] = rows
                room -= rows
        return plan

    def _make_room(self, plan: dict[Sequence, int]) -> bool:
        while len(self._holders) + sum(plan.values()) > self.limits.cells:
            if not self._idle:
                return False
            self._evict(self._idle[0])
        return True

    def _preempt_youngest(self) -> None:
        """It keeps its tokens, and computes them again later. Nobody borrows from the youngest."""
        sequence = self.running.pop()
        self._release(sequence)
        self.waiting.appendleft(sequence)
        self.preemptions += 1

    def _evict(self, sequence: Sequence) -> None:
        self._idle.remove(sequence)
        self._release(sequence)

    def _hold(self, sequence: Sequence, cells: list[int]) -> None:
        sequence.cells += cells
        self._holders.update(cells)

    def _release(self, sequence: Sequence) -> None:
        for cell in sequence.cells:
            self._holders[cell] -= 1
            if not self._holders[cell]:
                del self._holders[cell]
        self._step.edits.append(Clear(sequence.slot))
        self._free_slots.append(sequence.slot)
        sequence.slot, sequence.cells, sequence.donor, sequence.borrowed = -1, [], None, 0


def common_prefix(first: list[int], second: list[int]) -> int:
    differences = compress(count(), map(ne, first, second))  # a loop in Python is much slower
    return next(differences, min(len(first), len(second)))
