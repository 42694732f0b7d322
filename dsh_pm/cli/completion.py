"""The scripts that make a shell's Tab call back into dshpm."""

from typer._completion_classes import completion_init
from typer._completion_shared import get_completion_script

from dsh_pm.cli.app import COMPLETE_VARIABLE


def prepare() -> None:
    completion_init()


def script(shell: str) -> str:
    text = get_completion_script(prog_name="dshpm", complete_var=COMPLETE_VARIABLE, shell=shell)
    if shell == "bash":  # Bash's own words break at the @ of a scoped name.
        split = 'local COMP_WORDS; read -ra COMP_WORDS <<< "${COMP_LINE:0:COMP_POINT}_"'
        last = 'local COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[COMP_CWORD]="${COMP_WORDS[COMP_CWORD]%_}"'
        text = text.replace("    local IFS", f"    {split}\n    {last}\n    local IFS")
    if shell == "zsh":  # Loaded from fpath, the file is itself the first completion.
        text += '\nif [[ $funcstack[1] == _dshpm ]]; then _dshpm_completion "$@"; fi'
    if shell == "powershell":  # What Tab does is the user's choice.
        text = text[text.index("$scriptblock") :]
    return text + "\n"
