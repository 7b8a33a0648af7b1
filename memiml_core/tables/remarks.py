"""Notes and errors about a table that one of the reading options can settle."""

from collections.abc import Iterable
from typing import Self

from memiml_core.types.errors import InvalidInputError


class Remark(str):
    """As a string it is worded for the command line. Its parts let a form ask the same thing in its own way."""

    cause: str
    """What was found, with no mention of an option."""
    option: str
    """The option's name in Python, such as `label_column`."""
    choices: tuple[str, ...]
    """The values that the file suggests for it, if any."""

    def __new__(cls, cause: str, option: str = "", advice: str = "", choices: Iterable[str] = ()) -> Self:
        """`{flag}` in `advice` stands for the option as the command line spells it."""
        advice = advice.replace("{flag}", f"--{option.replace('_', '-')}", 1)
        remark = super().__new__(cls, f"{cause} {advice}".strip())
        remark.cause, remark.option, remark.choices = cause, option, tuple(choices)
        return remark


class UnclearError(InvalidInputError):
    """A table that cannot be read until an option is given, or changed."""

    def __init__(self, cause: str, option: str = "", advice: str = "", choices: Iterable[str] = ()) -> None:
        self.remark = Remark(cause, option, advice, choices)
        super().__init__(str(self.remark))
