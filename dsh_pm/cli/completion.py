"""Tab in a shell: the scripts that call back into dshpm, and the answers that they get.

People have the released scripts in their shells, so the variables and the forms of the answers cannot change.
"""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_pm.cli import help, parser, terminal
from dsh_pm.cli.command import Group
from dsh_pm.cli.usage import UsageError
from dsh_pm.dataclasses import replace

_SCRIPTS = {"bash": "dshpm.bash", "zsh": "_dshpm", "fish": "dshpm.fish", "powershell": "dshpm.ps1", "pwsh": "dshpm.ps1"}
SHELLS = tuple(_SCRIPTS)
_CURSOR = "\0"


def script(shell: str) -> str:
    return (Path(__file__).with_name("shells") / _SCRIPTS[shell]).read_text("utf-8")


def answer(root: Group, request: str, env: Mapping[str, str]) -> int:
    """`request` is `complete_SHELL` or `source_SHELL`. Return the exit status."""
    action, _, shell = request.partition("_")
    if shell not in SHELLS or action not in ("complete", "source"):
        return 1
    if action == "source":
        terminal.write_utf8(script(shell))
        return 0
    try:
        offers = _offers(root, *_typed(shell, env))
    except UsageError:
        offers = {}
    if env.get("_TYPER_COMPLETE_FISH_ACTION") == "is-args":
        return 0 if offers else 1  # With nothing to offer, fish offers files.
    print(_written(shell, offers))
    return 0


def _offers(root: Group, words: list[str], start: str) -> dict[str, str]:
    """The words that fit, each with a short description."""
    if start.startswith("-") and "=" in start:
        words, start = [*words, start.partition("=")[0]], start.partition("=")[2]
    start = "" if start == "=" else start  # bash makes it a word of its own.
    line = parser.find(parser.Line((), root, words[1:] if words[:1] == ["help"] else words))
    # The parser says whose value the word is. It gets a stand-in, as the word may be half of an option.
    typed, _extra = parser.read(replace(line, words=[*line.words, _CURSOR]), takes_any_word=True)
    owner, command = next((each for each in typed if _CURSOR in typed[each]), None), line.command
    if start.startswith("-") and "--" not in words:
        unused = (each for each in command.parameters if each.many or each not in typed)
        return {flag: each.help for each in unused for flag in each.flags if flag.startswith(start)}
    if owner:
        given = {each.name: values[-1] for each, values in typed.items() if values and each is not owner}
        return dict.fromkeys(owner.complete(given, start) if owner.complete else (), "")
    if not isinstance(command, Group):
        return {}
    return {name: help.summary(command.get(name)) for name in command.names() if name.startswith(start)}


def _split(line: str) -> list[str]:
    """The last word may lack its closing quote."""
    lexer, words = shlex.shlex(line, posix=True), list[str]()
    lexer.whitespace_split, lexer.commenters = True, ""
    with suppress(ValueError):
        words.extend(lexer)
    return [*words, lexer.token] if lexer.token else words


def _typed(shell: str, env: Mapping[str, str]) -> tuple[list[str], str]:
    """The whole words after `dshpm`, and the start of the word under the cursor."""
    if shell == "bash":
        words, cursor = _split(env["COMP_WORDS"]), int(env["COMP_CWORD"])
        return words[1:cursor], "".join(words[cursor : cursor + 1])
    line = env.get("_TYPER_COMPLETE_ARGS", "")
    words = _split(line)[1:]
    is_in_word = not line.endswith(" ") if shell in ("zsh", "fish") else env.get("_TYPER_COMPLETE_WORD_TO_COMPLETE")
    return (words[:-1], words[-1]) if words and is_in_word else (words, "")


def _written(shell: str, offers: Mapping[str, str]) -> str:
    if shell == "bash":
        return "\n".join(offers)
    if shell == "fish":
        return "\n".join(f"{word}\t{about}".rstrip() for word, about in offers.items())
    if shell == "zsh":
        lines = "\n".join(":".join(map(_for_zsh, filter(None, offer))) for offer in offers.items())
        return f"_arguments '*: :(({lines}))'" if offers else "_files"
    return "\n".join(f"{word}:::{about or ' '}" for word, about in offers.items())


def _for_zsh(text: str) -> str:
    """The script evaluates the answer, so only what means nothing to zsh is kept."""
    return '"{}"'.format(re.sub(r"""["'$`:\\]""", "", text))
