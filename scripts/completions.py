"""Write completions/. The scripts only call back into dshpm, which answers from its commands and your profiles."""

from environment import ROOT
from typer._completion_shared import get_completion_script

from dsh_pm.cli.main import COMPLETE_VARIABLE

FILES = {"bash": "dshpm.bash", "zsh": "_dshpm", "fish": "dshpm.fish", "powershell": "dshpm.ps1"}


def scripts():
    for shell, name in FILES.items():
        text = get_completion_script(prog_name="dshpm", complete_var=COMPLETE_VARIABLE, shell=shell)
        if shell == "bash":  # Bash's own words break at the @ of a scoped name.
            split = 'local COMP_WORDS; read -ra COMP_WORDS <<< "${COMP_LINE:0:COMP_POINT}_"'
            last = 'local COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[COMP_CWORD]="${COMP_WORDS[COMP_CWORD]%_}"'
            text = text.replace("    local IFS", f"    {split}\n    {last}\n    local IFS")
        if shell == "zsh":  # Loaded from fpath, the file is itself the first completion.
            text += '\nif [[ $funcstack[1] == _dshpm ]]; then _dshpm_completion "$@"; fi'
        if shell == "powershell":  # What Tab does is the user's choice.
            text = text[text.index("$scriptblock") :]
        yield ROOT / "completions" / name, text + "\n"


if __name__ == "__main__":
    for file, text in scripts():
        file.write_text(text, newline="\n")
