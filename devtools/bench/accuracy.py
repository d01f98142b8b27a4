"""How far the kernel moves score probabilities, beside llama.cpp's own change of batch size."""

from contextlib import ExitStack, closing
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from devtools.bench.workloads import bench_records, data_file
from localjudge import models, prompts
from localjudge.engine import Segment, kernel, llama
from localjudge.engine.kernel.session import Library, Session
from localjudge.engine.sampling import answer_probabilities
from localjudge.engine.scheduler import Limits, Scheduler, Sequence
from localjudge.engine.tokenizer import Tokenizer
from localjudge.judge.backends import wrapper_of
from localjudge.prompts.verdict import MARKER
from localjudge.rubrics import SCORES

# llama.cpp has one form of attention for 64 tokens or more, and another for fewer. So 32 changes
# the arithmetic of every token, as the kernel does, and 64 only that of a prompt's last few.
_OTHER_BATCHES = (32, 64)


def report_drift(threads: int) -> None:
    smoke = models.resolve("smoke")
    with closing(llama.Model(smoke.path)) as model:
        tokenizer = Tokenizer(model.vocabulary)
        marker, choices = tokenizer.forcing(MARKER, SCORES)
        texts = [
            prompts.render(record, record.own_rubric, wrapper_of(smoke)).text
            for record in islice(bench_records(data_file("vicuna_eval.json")), 100)
            if record.own_rubric
        ]
        token_lists = [tokenizer.tokenize([Segment(text, True)]) + marker for text in texts]

        def probabilities(batch: int, library: Library | None = None) -> NDArray[np.float64]:
            limits, table = Limits(4096, 2, batch), []
            with ExitStack() as stack:
                session = (
                    stack.enter_context(closing(Session(library, threads))) if library else None
                )
                context = stack.enter_context(
                    closing(llama.Context(model, limits, threads, session))
                )
                scheduler = Scheduler(limits)
                for tokens in token_lists:
                    scheduler.add(sequence := Sequence(tokens, len(tokens)))
                    while not (logits := context.run(scheduler.schedule())):
                        pass
                    scheduler.finish(sequence)
                    table.append(list(answer_probabilities(logits[0], choices).values()))
            return np.array(table)

        stock = probabilities(512)

        def drift(batch: int, library: Library | None = None) -> float:
            return float(np.abs(probabilities(batch, library) - stock).max(axis=1).mean())

        print(f"drift, smoke model, {len(texts)} prompts: mean of each prompt's largest change")
        own = {batch: drift(batch) for batch in _OTHER_BATCHES}
        for batch, change in own.items():
            print(f"  stock, batch {batch} against 512: {change:.4f}", flush=True)
        if library := kernel.select().library:
            moved = drift(512, library)
            ratios = ", ".join(f"{moved / own[batch]:.2f} times batch {batch}'s" for batch in own)
            print(f"  {library.variant} kernel against stock: {moved:.4f} ({ratios})")
