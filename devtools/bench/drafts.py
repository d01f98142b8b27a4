"""How often drafts would be right, replayed on feedback that the real Prometheus 2 wrote."""

import json

from devtools.bench.workloads import Workload, data_file, workload
from devtools.ggufs import mistral_tokenizer
from localjudge.engine.drafting import draft
from localjudge.engine.local import DRAFT_TOKENS
from localjudge.engine.scheduler import common_prefix


def report_drafts() -> None:
    encode = mistral_tokenizer().encode
    feedback = json.loads(data_file("cookbook_feedback.json").read_bytes())
    written = steps = guesses = 0
    for record, text in zip(workload("rag").records, feedback, strict=True):
        tokens = encode(Workload([record], ("logical-robustness",)).prompts[0])
        known = len(tokens)
        tokens += encode(text)
        written += len(tokens) - known
        while known < len(tokens):
            guessed = list(draft(tokens[:known], DRAFT_TOKENS - 1))
            known += 1 + common_prefix(guessed, tokens[known:-1])
            steps, guesses = steps + 1, guesses + len(guessed)
    print(
        f"drafts, {len(feedback)} replies of {written:,} tokens: {written / steps:.2f} tokens a "
        f"step, with {(written - steps) / guesses:.0%} of {guesses} guesses right"
    )
