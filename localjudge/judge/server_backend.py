"""The backend of a judge whose model runs on an inference server."""

from localjudge.engine.endpoint import Endpoint
from localjudge.engine.server import ServerEngine, served_model
from localjudge.judge.backend import Backend
from localjudge.judge.options import JudgeOptions
from localjudge.prompts.wrapper import MISTRAL


def server_backend(url: str, options: JudgeOptions) -> Backend:
    name = served_model(Endpoint(url), None if options.model is None else str(options.model))
    return Backend(
        model=name,
        name=f"{name}, on a server",
        wrapper=MISTRAL,
        open=lambda sampling: ServerEngine(Endpoint(url), name, sampling, options.concurrency),
    )
