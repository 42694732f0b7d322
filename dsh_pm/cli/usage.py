"""Mistakes in a command line, and the kinds of value that a word can be."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from dsh_pm.language import _


class UsageError(Exception):
    def __init__(self, cause: str, path: Sequence[str] = ()) -> None:
        """`path` is the command whose help to suggest, if that is not the one that runs."""
        super().__init__(cause)
        self.path = path


class UnknownOption(UsageError):
    pass


def whole_number(low: int | None = None, high: int | None = None) -> Callable[[str], int]:
    def parse(word: str) -> int:
        try:
            value = int(word)
        except ValueError:
            raise ValueError(_("{value} is not a whole number.").format(value=repr(word))) from None
        if (low is not None and value < low) or (high is not None and value > high):
            text = _("{value} is less than {low}.") if high is None else _("{value} is not from {low} to {high}.")
            raise ValueError(text.format(value=value, low=low, high=high))
        return value

    return parse


def file_path(word: str) -> Path:
    """The file need not exist."""
    if os.path.exists(word) and not os.access(word, os.R_OK):
        raise ValueError(_("you have no permission to read {file}.").format(file=word))
    return Path(word)


def one_of(choices: Sequence[str]) -> Callable[[str], str]:
    def parse(word: str) -> str:
        if word not in choices:
            text = _("{value} is not one of {choices}.")
            raise ValueError(text.format(value=repr(word), choices=", ".join(map(repr, choices))))
        return word

    return parse
