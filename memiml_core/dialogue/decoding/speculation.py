"""Guesses a reply's next tokens from what its voice has said before, so that one step can check several."""

from collections.abc import Sequence

_LONGEST_MATCH, _LONGEST_GUESS = 8, 12


class Guesser:
    """Tokens are held as characters, so that Python's string search finds a run of them."""

    def __init__(self, said: Sequence[int], end_of_turn: int) -> None:
        """`said` is the token memory's lines and then the prompt. Of equal matches, the last one counts."""
        self._said, self._end = _as_text(said), _as_text([end_of_turn])

    def guess(self, reply: Sequence[int], most: int) -> list[int]:
        """What followed the longest match for the reply's end. A longer match is trusted further."""
        text = _as_text(reply[-_LONGEST_MATCH:])
        for length in range(len(text), 1, -1):
            if (start := self._said.rfind(text[-length:])) >= 0:
                count = min(most, _LONGEST_GUESS, 2 * length - 2)
                return list(map(ord, self._said[start + length :][:count].partition(self._end)[0]))
        return []


def _as_text(tokens: Sequence[int]) -> str:
    return "".join(chr(token) for token in tokens if token >= 0)  # The paper's markers are negative.
