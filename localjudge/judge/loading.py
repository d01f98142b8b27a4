"""Load exactly the weights that were hashed."""

from dataclasses import replace

from localjudge import models
from localjudge.engine import Engine, Options, Sampling
from localjudge.errors import LocalJudgeError
from localjudge.models.facts import hash_file, stamp_of


def load_engine(model: models.Model, sampling: Sampling, options: Options) -> Engine:
    """Open a local engine that raises LocalJudgeError once the file has lost the model's hash.

    The file is mapped, which is quick and lets processes share it. So it is checked at every step.
    """
    from localjudge.engine.local import open_engine  # slow to import

    path, facts = model.path, model.facts
    known_stamp = facts.stamp

    def check() -> None:
        nonlocal known_stamp
        stamp = stamp_of(path)
        if stamp != known_stamp and (hash_file(path) != facts.sha256 or stamp_of(path) != stamp):
            raise LocalJudgeError(
                f"{path} has changed since it was hashed, and is now another judge. Finished "
                "grades are kept. Put the model back, or start again to grade with the new one."
            )
        known_stamp = stamp

    check()
    return open_engine(
        path,
        sampling,
        replace(options, context_size=model.window(options.context_size)),
        bytes_per_token=facts.bytes_per_token,
        state_bytes=facts.state_bytes,
        check_weights=check,
    )
