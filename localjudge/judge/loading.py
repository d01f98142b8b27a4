"""Load exactly the weights that were hashed."""

from localjudge import models
from localjudge.engine import Engine, Options, Sampling
from localjudge.errors import LocalJudgeError
from localjudge.models.facts import hash_file, stamp_of


def load_engine(model: models.Model, sampling: Sampling, options: Options) -> Engine:
    """Open a local engine, or raise LocalJudgeError if the file no longer has the model's hash.

    The engine has its own copy of the weights, so what happens to the file later does not matter.
    """
    from localjudge.engine.local import open_engine  # slow to import

    path, facts = model.path, model.facts
    stamp = stamp_of(path)
    if stamp != facts.stamp and hash_file(path) != facts.sha256:
        raise LocalJudgeError(
            f"{path} has changed since it was hashed, and is now another judge. Finished grades "
            "are kept. Put the model back, or start again to grade with the new one."
        )
    engine = open_engine(path, sampling, options, bytes_per_token=facts.bytes_per_cell)
    try:
        if stamp_of(path) != stamp:
            raise LocalJudgeError(f"{path} has changed while it was being loaded. Try again.")
    except BaseException:
        engine.close()
        raise
    return engine
