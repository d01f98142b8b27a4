"""Count the work that some tasks would take, without loading the weights."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from localjudge import models
from localjudge.engine import Options, Request, Sampling, TooLong
from localjudge.errors import LocalJudgeError
from localjudge.judge.streaming import SampleCache
from localjudge.judge.tasks import Task


@dataclass(frozen=True, kw_only=True)
class WorkEstimate:
    samples: int
    """Samples to generate. Cached, repeated and too long ones are left out."""
    too_long: int
    prompt_tokens: int
    shared_tokens: int
    """Prompt tokens that repeat the start of a recent prompt, and so cost nothing."""
    memory_bytes: int | None
    """None if too little is free. A notice then says so."""
    usual_output_tokens: int
    """A guess at one sample's length, for a judge that has not run yet."""
    notices: list[str]


def estimate_work(
    tasks: Iterable[Task],
    cache: SampleCache | None,
    model: models.Model,
    options: Options,
    sampling: Sampling,
) -> WorkEstimate:
    """Tokenise each prompt that would be sent to the model, and add up the counts."""
    from localjudge.engine import llama, local  # slow to import
    from localjudge.engine.generation import prompt_of
    from localjudge.engine.scheduler import common_prefix
    from localjudge.engine.tokenizer import Tokenizer

    notices = model.notices(options.context_size)
    options = replace(options, context_size=model.window(options.context_size))
    samples = too_long = prompt_tokens = shared_tokens = 0
    recent: deque[list[int]] = deque(maxlen=local.SLOTS)
    with closing(llama.Model(model.path, vocabulary_only=True)) as loaded:
        tokenizer = Tokenizer(loaded.vocabulary)
        for request in _new_requests(tasks, cache):
            tokens = prompt_of(request, tokenizer, sampling, options.context_size)
            if isinstance(tokens, TooLong):
                too_long += 1
                continue
            samples += 1
            prompt_tokens += len(tokens)
            shareable = tokens[:-1]  # the last token is always computed, for its logits
            shared_tokens += max((common_prefix(shareable, other) for other in recent), default=0)
            if loaded.can_share_prefixes:
                recent.append(tokens)

    memory_bytes = None
    try:
        memory_bytes = local.memory_for(
            model.path, options, model.facts.bytes_per_token, model.facts.state_bytes
        ).total_bytes
    except LocalJudgeError as error:
        notices.insert(0, str(error))
    return WorkEstimate(
        samples=samples,
        too_long=too_long,
        prompt_tokens=prompt_tokens,
        shared_tokens=shared_tokens,
        memory_bytes=memory_bytes,
        usual_output_tokens=min(local.USUAL_OUTPUT, sampling.max_tokens),
        notices=notices,
    )


def _new_requests(tasks: Iterable[Task], cache: SampleCache | None) -> Iterator[Request]:
    seen = set()
    for task in tasks:
        for key, request in task.requests.items():
            if key not in seen and (cache is None or cache.get(key) is None):
                seen.add(key)
                yield request
