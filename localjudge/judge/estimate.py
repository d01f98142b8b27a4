"""Count the work that some tasks would take, without loading the weights."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from localjudge import models
from localjudge.engine import Options, Request, Sampling, TooLong
from localjudge.judge.options import JudgeOptions
from localjudge.judge.planning import plan_before_pull, plan_for
from localjudge.judge.streaming import SampleCache
from localjudge.judge.tasks import Task
from localjudge.system.files import format_size


@dataclass(frozen=True, kw_only=True)
class WorkEstimate:
    samples: int
    """Samples to generate. Cached, repeated and too long ones are left out."""
    too_long: int
    prompt_tokens: int
    shared_tokens: int
    """Prompt tokens that repeat the start of a recent prompt, and so cost nothing."""
    memory_bytes: int | None
    """Of the host's memory. None if the model does not fit, and a notice then says so."""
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

    plan = plan_for(model, options)
    if plan.gpu_bytes:
        notices.insert(0, f"GPU memory: about {format_size(plan.gpu_bytes)}.")
    if plan.problem:
        notices.insert(0, plan.problem)
    return WorkEstimate(
        samples=samples,
        too_long=too_long,
        prompt_tokens=prompt_tokens,
        shared_tokens=shared_tokens,
        memory_bytes=plan.host_bytes if plan.fits else None,
        usual_output_tokens=min(local.USUAL_OUTPUT, sampling.max_tokens),
        notices=notices,
    )


def notices_before_pull(name: str, options: JudgeOptions) -> list[str]:
    """Return what can be said of a run whose model has not been downloaded."""
    plan = None if options.cluster else plan_before_pull(name, options.engine_options)
    pull = f"first run `localjudge models pull {name}`."
    if plan is None:
        return [f"For tokens, memory and time, {pull}"]
    memory = plan.problem or f"Memory: about {format_size(plan.host_bytes)}."
    return [f"For tokens and time, {pull}", memory]


def _new_requests(tasks: Iterable[Task], cache: SampleCache | None) -> Iterator[Request]:
    seen = set()
    for task in tasks:
        for key, request in task.requests.items():
            if key not in seen and (cache is None or cache.get(key) is None):
                seen.add(key)
                yield request
