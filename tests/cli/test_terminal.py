"""Real shells in a real terminal of 80 columns."""

import io
import shutil
import time

import environment
import pytest
from support.plugins import bundle, preset, under, write

from dsh_pm.cli.terminal import confirm

FOLDER = environment.ROOT / "completions"
SHELLS = {
    "bash": ("bash --norc", f"source {FOLDER}/dshpm.bash"),
    "zsh": ("zsh -f", f"fpath=({FOLDER} $fpath); autoload -U compinit; compinit -u -D"),
    "fish": ("fish --no-config", f"set fish_autosuggestion_enabled 0; source {FOLDER}/dshpm.fish"),
    "pwsh": ("pwsh -NoLogo -NoProfile", f"Set-PSReadLineOption -PredictionSource None; . {FOLDER}/dshpm.ps1"),
}


class Terminal:
    def __init__(self, world, command):
        program, _, flags = command.partition(" ")
        found = shutil.which(program) or shutil.which(program, path=environment.TOOLS / "powershell/bin")
        if not (found and shutil.which("tmux")):
            pytest.skip(f"tmux or {program} is not installed")
        world.script("dshpm", f'exec "{environment.BIN / "dshpm"}" "$@"')
        world.env.update(
            POWERSHELL_TELEMETRY_OPTOUT="1", POWERSHELL_UPDATECHECK="Off", DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1"
        )
        world.env["DOTNET_ROOT"] = str(environment.TOOLS / "powershell/lib/dotnet")
        self.world = world
        self.tmux("new-session", "-d", "-x", "80", "-y", "50", f"{found} {flags}")
        while not self.tmux("capture-pane", "-p").strip():
            time.sleep(0.1)
        time.sleep(2 * (program == "pwsh"))  # Its line editor starts after its prompt.

    def tmux(self, *arguments):
        return self.world.execute([shutil.which("tmux"), "-S", "tmux.sock", *arguments]).out

    def type(self, text, key, until):
        self.tmux("send-keys", "-l", text)
        self.tmux("send-keys", key)
        deadline = time.monotonic() + 30
        while until not in (screen := self.tmux("capture-pane", "-p", "-J")):
            assert time.monotonic() < deadline, screen.strip()
            time.sleep(0.1)
        return self.tmux("capture-pane", "-p", "-e")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")


@pytest.mark.parametrize(
    ("shell", "name"), {"bash": "dshpm.bash", "zsh": "_dshpm", "fish": "dshpm.fish", "powershell": "dshpm.ps1"}.items()
)
def test_the_command_prints_the_script_that_the_checkout_holds(world, shell, name):
    assert world.run("completion", shell).out == (FOLDER / name).read_text(encoding="utf-8")


def test_a_command_runs_with_the_empty_variable_that_tab_leaves_in_powershell(world):
    assert world.run("--version", env={"_DSHPM_COMPLETE": ""}).out.startswith("dshpm ")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("help co", ["config", "completion"]),
        ("help config s", ["set"]),
        ("-p web config un", ["unset"]),
        ("list --bogus --o", ["--outdated"]),
        ("add --force --config a=b --f", []),
        ("add --config a=b --conf", ["--config"]),
        ("list --profile=wr", ["writing"]),
        ("mcp add a -- --j", []),
        ("completion 'z", ["zsh"]),
        ("nope x", []),
        ("config set -p wr", ["writing"]),
    ],
)
def test_what_tab_offers(world, typed, offered):
    write(world.home, {"profiles/writing/package.json": "{}"})
    request = {"_DSHPM_COMPLETE": "complete_fish", "_TYPER_COMPLETE_FISH_ACTION": "get-args"}
    run = world.run(env={**request, "_TYPER_COMPLETE_ARGS": f"dshpm {typed}"})
    assert [line.split()[0] for line in run.out.splitlines() if line] == offered


def test_a_failure_during_tab_is_one_error(world):
    assert "error[internal]" in world.run(env={"_DSHPM_COMPLETE": "complete_bash"}, status=1).err


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_profiles_plugins_and_presets(world, shell):
    write(world.home, {"profiles/writing/package.json": '{"dependencies": {"dsh-otter": "1", "@pond/heron": "1"}}'})
    write(world.home, under(".agent-presets/brief", preset()))
    write(world.home / "profiles/writing", under("node_modules/by-hand", bundle("by-hand")))
    write(world.home, {"profiles/writing/cordis.patch.yml": "- insert: [{id: mine, name: by-hand}]\n"})
    completed = {
        "dshpm doct": "or",
        "dshpm add --accept-r": "isk",
        "dshpm list -p wri": "ting",
        "dshpm remove -p writing dsh-o": "tter",
        "dshpm show -p writing @pond/h": "eron",
        "dshpm remove -p writing by-h": "and",
        "dshpm preset remove br": "ief",
    }
    with Terminal(world, SHELLS[shell][0]) as terminal:
        terminal.type(f"{SHELLS[shell][1]}; dshpm --version", "Enter", "dshpm 0.")
        for typed, rest in completed.items():
            terminal.type(typed, "Tab", (typed + rest).split()[-1])
            terminal.tmux("send-keys", "C-c")
            time.sleep(0.3)


@pytest.mark.parametrize("plain", [False, True], ids=["colour", "NO_COLOR"])
def test_a_terminal_gets_a_spinner_and_colour_unless_it_asks_for_none(world, plain):
    world.registry.publish(bundle("otter"))
    world.wrap_pnpm(before=f"while [ ! -e {world.folder}/go ]; do sleep 0.1; done")
    with Terminal(world, "bash --norc") as terminal:
        terminal.type("NO_COLOR=1 " * plain + "dshpm add otter", "Enter", " Running pnpm")
        (world.folder / "go").touch()
        screen = terminal.type("", "Space", "To go back")
    assert "Running pnpm" not in screen and ("\x1b[32m" in screen) != plain


@pytest.mark.parametrize(("typed", "answer"), [("y\n", True), (" YES \n", True), ("\n", False), ("yo\nn\n", False)])
def test_a_question_is_asked_until_the_answer_is_yes_or_no(monkeypatch, capsys, typed, answer):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert confirm("A script", "Run it?") is answer
    asked = capsys.readouterr().err
    assert asked.count("Run it? [y/N]: ") == typed.count("\n") == asked.count("Answer y or n.") + 1
    with pytest.raises(KeyboardInterrupt):
        confirm("A script", "And at the end of the input?")
