"""Tab in a shell: the scripts that call back into dshpm, and the answers that they get.

People have the released scripts in their shells, so the variables and the forms of the answers cannot change.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import click
from click.shell_completion import ShellComplete, split_arg_string

_SCRIPTS = {"bash": "dshpm.bash", "zsh": "_dshpm", "fish": "dshpm.fish", "powershell": "dshpm.ps1", "pwsh": "dshpm.ps1"}
SHELLS = tuple(_SCRIPTS)


def script(shell: str) -> str:
    return (Path(__file__).with_name("shells") / _SCRIPTS[shell]).read_text("utf-8")


def answer(root: click.Group, request: str, env: Mapping[str, str]) -> int:
    """`request` is `complete_SHELL` or `source_SHELL`. Return the exit status."""
    action, _, shell = request.partition("_")
    if shell not in SHELLS or action not in ("complete", "source"):
        return 1
    if action == "source":
        click.echo(script(shell), nl=False)
        return 0
    found = ShellComplete(root, {}, "dshpm", "").get_completions(*_typed(shell, env))
    offers = {each.value: " ".join((each.help or "").split()) for each in found if each.type == "plain"}
    if env.get("_TYPER_COMPLETE_FISH_ACTION") == "is-args":
        return 0 if offers else 1  # With nothing to offer, fish offers files.
    click.echo(_written(shell, offers))
    return 0


def _typed(shell: str, env: Mapping[str, str]) -> tuple[list[str], str]:
    """The whole words after `dshpm`, and the start of the word under the cursor."""
    if shell == "bash":
        words, cursor = split_arg_string(env["COMP_WORDS"]), int(env["COMP_CWORD"])
        return words[1:cursor], "".join(words[cursor : cursor + 1])
    line = env.get("_TYPER_COMPLETE_ARGS", "")
    words = split_arg_string(line)[1:]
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
