"""Text to tokens, such that a user's text never becomes a control token."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from localjudge.engine import Segment, TooLong
from localjudge.engine.scheduler import common_prefix
from localjudge.errors import LocalJudgeError

_PADDING = (string.whitespace + string.punctuation).encode()
_WHITESPACE = [character.encode() for character in map(chr, range(0x3001)) if character.isspace()]


@dataclass(frozen=True)
class Marker:
    """A token with a role, such as the end of a turn."""

    token: int
    strips_left: bool
    strips_right: bool
    matches_in_text: bool
    """llama.cpp finds some markers even in what it is told is plain text."""


@dataclass(frozen=True)
class Vocabulary:
    pieces: Sequence[bytes]
    markers: dict[str, Marker]
    endings: frozenset[int]
    bos: int | None
    """Set if every prompt starts with it."""
    encode: Callable[[str], list[int]]
    normalises: bool
    """Whether it may shorten a text before splitting it, as WordPiece and Unigram do."""
    strips_whitespace: bool
    """Whether some token swallows the whitespace beside it."""


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        markers = vocabulary.markers
        self._any_marker = _any_of(list(markers))
        self._eager_marker = _any_of([text for text in markers if markers[text].matches_in_text])
        self._token_of = {piece: token for token, piece in enumerate(vocabulary.pieces)}
        self._bare: dict[tuple[str, ...], dict[int, str]] = {}
        self._forcings: dict[tuple[str, ...], tuple[list[int], dict[int, str]]] = {}
        self._longest_token = max(map(len, (*vocabulary.pieces, *markers)))
        # llama.cpp drops a byte that has no token.
        single_bytes = (bytes([byte]) for byte in range(256))
        self._droppable = [byte for byte in single_bytes if byte not in self._token_of]
        self._droppable += _WHITESPACE if vocabulary.strips_whitespace else []

    def tokenize_within(self, segments: Sequence[Segment], limit: int) -> list[int] | TooLong:
        """Return the tokens, unless there are more than `limit`. A huge text is refused unread."""
        text = "".join(segment.text for segment in segments)
        if len(text) > limit * self._longest_token and (least := self.fewest_tokens(text)) > limit:
            return TooLong(least, limit, at_least=True)
        tokens = self.tokenize(segments)
        return tokens if len(tokens) <= limit else TooLong(len(tokens), limit)

    def fewest_tokens(self, text: str) -> int:
        """Return a number of tokens that the text is sure to have, without tokenising it."""
        if self.vocabulary.normalises:
            return 0
        # Every character that cannot be dropped lies in a token, and none holds more than this.
        kept = len(text) - sum(map(text.encode().count, self._droppable))
        return max(kept, 0) // self._longest_token

    def tokenize(self, segments: Sequence[Segment]) -> list[int]:
        """Return the joined text's tokens. As in llama.cpp, markers split it into runs."""
        tokens: list[int] = []
        run, strip_run = "", False
        for part in self._parts(segments):
            if isinstance(part, str):
                run += part.lstrip() if strip_run and not run else part
            else:
                tokens += self._plain(run.rstrip() if part.strips_left else run)
                tokens.append(part.token)
                run, strip_run = "", part.strips_right
        tokens += self._plain(run)
        bos = self.vocabulary.bos
        return tokens if bos is None or tokens[:1] == [bos] else [bos, *tokens]

    def spellings(self, answers: Sequence[str], like: bytes = b"") -> dict[int, str]:
        """Return the tokens that spell an answer: alone, padded, or as the NUL in `like`."""
        key = tuple(answers)
        if key not in self._bare:
            legal = {answer.encode().upper(): answer for answer in answers}
            self._bare[key] = self._first_tokens(answers) | {
                token: legal[core]
                for token, piece in enumerate(self.vocabulary.pieces)
                if (core := piece.strip(_PADDING).upper()) in legal
            }
        found = dict(self._bare[key])
        for answer in answers if like else ():
            token = self._token_of.get(like.replace(b"\0", answer.encode()))
            if token is not None:
                found[token] = answer
        return found

    def forcing(self, marker: str, answers: Sequence[str]) -> tuple[list[int], dict[int, str]]:
        """Return the tokens to append for `marker`, and the answer tokens that may follow."""
        key = (marker, *answers)
        if key not in self._forcings:
            self._forcings[key] = self._find_forcing(marker, answers)
        return self._forcings[key]

    def _find_forcing(
        self, marker: str, answers: Sequence[str]
    ) -> tuple[list[int], dict[int, str]]:
        endings = [self._continuation(marker + answer) for answer in answers]
        shared = min(common_prefix(endings[0], other) for other in endings[1:])
        choices = {
            ending[shared]: answer
            for ending, answer in zip(endings, answers, strict=True)
            if len(ending) > shared
        }
        if len(choices) < len(answers):
            raise LocalJudgeError("This model's tokenizer cannot tell the judge's answers apart.")
        return endings[0][:shared], self.spellings(answers) | choices

    def _first_tokens(self, answers: Sequence[str]) -> dict[int, str]:
        """Return the tokens that begin one answer and no other, for answers that are words."""
        found = {}
        for answer in (answer for answer in answers if len(answer) > 1):
            for form in (answer, answer.lower(), answer.upper(), answer.capitalize()):
                for tokens in map(self._continuation, (form, " " + form)):
                    token = next(filter(self._core, tokens), None)
                    if token is not None and self._begun_by(token, answers) == [answer]:
                        found[token] = answer
        return found

    def _begun_by(self, token: int, answers: Sequence[str]) -> list[str]:
        core = self._core(token)
        return [answer for answer in answers if answer.encode().upper().startswith(core)]

    def _core(self, token: int) -> bytes:
        return self.vocabulary.pieces[token].strip(_PADDING).upper()

    def _continuation(self, text: str) -> list[int]:
        """Return a text's tokens when it follows other text: tokenizers treat a start specially."""
        lead = "x" if text[:1].isspace() else "x\n"  # which must not merge with the text
        return self._plain(lead + text)[len(self._plain(lead)) :]

    def _parts(self, segments: Sequence[Segment]) -> Iterator[str | Marker]:
        for segment in segments:
            parts = self._any_marker.split(segment.text) if segment.is_template else [segment.text]
            for index, part in enumerate(parts):
                yield self.vocabulary.markers[part] if index % 2 else part

    def _plain(self, text: str) -> list[int]:
        """Tokenise plain text, cutting through any marker that llama.cpp would match."""
        tokens: list[int] = []
        start = 0
        while match := self._eager_marker.search(text, start):
            tokens += self.vocabulary.encode(text[start : match.start() + 1])
            start = match.start() + 1
        return tokens + self.vocabulary.encode(text[start:])


def _any_of(texts: list[str]) -> re.Pattern[str]:
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile("(" + ("|".join(map(re.escape, longest_first)) or "(?!)") + ")")
