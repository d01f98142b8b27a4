"""What a run would take, without loading the weights or keeping anything."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

from localjudge.engine import Request
from localjudge.errors import LocalJudgeError
from localjudge.judge.grader import Grader
from localjudge.judge.tasks import tasks_for
from localjudge.store.database import Store
from localjudge.store.runs import Series
from localjudge.store.work import Pending, Queue, StoredSamples, usual_output_tokens

# Beyond this, the counts are scaled up from the front of the queue, which is shuffled.
_RECORDS_TOKENISED = 300


def forecast(store: Store, series: Sequence[Series], queue: Queue, judge: Grader) -> dict[str, Any]:
    setup, speed = judge.backend.local, judge.speed
    if not (setup and speed):
        return {
            "pending": queue.grades,
            "notices": ["Tokens, memory and time are known only for this machine."],
        }
    from localjudge.engine import llama, local
    from localjudge.engine.generation import longest_prompt
    from localjudge.engine.scheduler import common_prefix
    from localjudge.engine.tokenizer import Tokenizer

    model, options = setup
    sampling = judge.identity.sampling
    looked_at = list(islice(queue, _RECORDS_TOKENISED))
    samples = too_long = prompt_tokens = shared_tokens = 0
    recent: deque[list[int]] = deque(maxlen=local.SLOTS)
    with closing(llama.Model(model.path, vocabulary_only=True)) as vocabulary:
        tokenizer = Tokenizer(vocabulary.vocabulary)
        for request in _new_requests(store, series, looked_at, judge):
            tokens = tokenizer.tokenize(request.segments)
            if len(tokens) > longest_prompt(sampling):
                too_long += 1
                continue
            samples += 1
            prompt_tokens += len(tokens)
            shared_tokens += max((common_prefix(tokens[:-1], one) for one in recent), default=0)
            recent.append(tokens)

    scale = queue.grades / max(sum(len(pending.rubrics) for pending in looked_at), 1)
    usual = usual_output_tokens(store, series[0].run) or min(
        local.USUAL_OUTPUT, sampling.max_tokens
    )
    work = scale * (prompt_tokens - shared_tokens + samples * usual)
    rate = speed.tokens_per_second
    try:
        memory, warning = (
            local.memory_for(model.path, options, model.facts.bytes_per_cell).total_bytes,
            None,
        )
    except LocalJudgeError as error:
        memory, warning = None, str(error)
    return {
        "pending": queue.grades,
        "samples": round(scale * samples),
        "too_long": round(scale * too_long),
        "prompt_tokens": round(scale * prompt_tokens),
        "shared_tokens": round(scale * shared_tokens),
        "output_tokens": round(scale * samples * usual),
        "memory_bytes": memory,
        "seconds": round(work / rate, 1) if rate else None,
        "notices": list(filter(None, [warning, model.notice])),
    }


def _new_requests(
    store: Store, series: Sequence[Series], queue: list[Pending], judge: Grader
) -> Iterator[Request]:
    stored, seen = StoredSamples(store, series[0].run), set()
    for pending in queue:
        rubrics = [one.choice.rubric for one in series if one.name in pending.rubrics]
        for task in tasks_for(
            pending.record, rubrics, judge.identity, series[0].samples, series[0].pairwise
        ):
            for key, request in task.requests.items():
                if key not in seen and stored.get(key) is None:
                    seen.add(key)
                    yield request
