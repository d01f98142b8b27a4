"""The memory plan for a model on this machine, whether or not it has been downloaded."""

import os
from dataclasses import replace

from localjudge import models
from localjudge.engine import Options
from localjudge.engine.memory import Footprint, Gpu, MemoryPlan, least_memory, plan_memory
from localjudge.errors import LocalJudgeError
from localjudge.models.lock import Sizes, read_lock
from localjudge.system import machine
from localjudge.system.files import format_size
from localjudge.system.progress import notice

_SMALL_JUDGE = "prometheus-7b-q4"


def footprint_of(model: models.Model) -> Footprint:
    """Return the sizes of a model that is here."""
    return Footprint(
        weight_bytes=model.path.stat().st_size,
        layers=model.facts.layers,
        bytes_per_token=model.facts.bytes_per_token,
        state_bytes=model.facts.state_bytes,
    )


def plan_for(model: models.Model, options: Options) -> MemoryPlan:
    """Return what a run of this model would take now."""
    return _plan(footprint_of(model), model.window(options.context_size), options)


def plan_before_pull(name: str | os.PathLike[str], options: Options) -> MemoryPlan | None:
    """Return the same from the lock file's sizes, or None if it has none for this model."""
    entry = read_lock().get(str(name))
    if entry is None or entry.sizes is None:
        return None
    window = min(options.context_size, entry.sizes.context_length)
    return _plan(_locked_footprint(entry.sizes), window, options)


def require_fit(plan: MemoryPlan) -> None:
    """Raise LocalJudgeError if the plan does not fit, and warn if it is tight."""
    if not plan.fits:
        raise LocalJudgeError(plan.problem)
    if plan.problem:
        notice(plan.problem)


def _locked_footprint(sizes: Sizes) -> Footprint:
    return Footprint(
        weight_bytes=sizes.weight_bytes, layers=sizes.layers, bytes_per_token=sizes.bytes_per_token
    )


def _plan(model: Footprint, window: int, options: Options) -> MemoryPlan:
    options, host = replace(options, context_size=window), machine.memory()
    gpus: list[Gpu] = []
    if options.gpu_layers:
        from localjudge.engine import llama  # slow to import

        gpus = llama.gpus()
    plan = plan_memory(model, options, host, gpus)
    if plan.problem and (advice := _small_judge_advice(model, plan, options, host, gpus)):
        return replace(plan, problem=f"{plan.problem} {advice}")
    return plan


def _small_judge_advice(
    model: Footprint, plan: MemoryPlan, options: Options, host: machine.Memory, gpus: list[Gpu]
) -> str | None:
    """Return a sentence that suggests the 4-bit judge, if that would fit better."""
    entry = read_lock().get(_SMALL_JUDGE)
    # By size and not by name: the 4-bit model may be here under any name.
    if not (entry and entry.sizes) or model.weight_bytes < 1.1 * entry.sizes.weight_bytes:
        return None
    small = _locked_footprint(entry.sizes)
    other = plan_memory(small, options, host, gpus)
    if not other.fits or (plan.fits and other.problem):
        return None
    need = format_size(least_memory(small, options.context_size))
    return f"The 4-bit judge, --model {_SMALL_JUDGE}, needs {need}."
