import json
import re
import shlex
import shutil
import subprocess
import sys

import environment
import picture
import pytest
from support.commands import commands, flags, parse
from support.plugins import bundle, plain
from support.systems import not_on_windows
from support.world import DSHPM, NEW

from dsh_pm.formats.yaml_document import Document

DOCUMENT_KEYS = {"schema", "ok", "changed", "dry_run", "home", "profile", "host", "actions", "result", "findings"}


def test_every_help_has_an_example_that_parses_and_fits_80_columns(world):
    for path, _command in commands():
        text = world.run(*path, "--help", env={"COLUMNS": "80"}).out
        examples = [
            shlex.split(line.partition(">")[0])[1:] for line in text.splitlines() if line.startswith("    dshpm ")
        ]
        assert examples and max(map(len, text.splitlines())) <= 80, text
        for words in examples:
            assert parse(words)[0].startswith(" ".join(path)) or path == ("plugin",) == tuple(words[:1])


def test_the_manual_names_every_command_and_flag():
    manual = (environment.ROOT / "docs/commands.md").read_text(encoding="utf-8")
    known = {flag for _, command in commands() for flag in flags(command)}
    assert {flag for flag in known if not re.search(rf"[` ]{flag}\b", manual)} == set()
    assert [path for path, _ in commands() if f"`{' '.join(path)}" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["list"], 0),
        (["show", "nope"], 1),
        (["list", "-p", ".."], 1),
        (["add"], 2),
        (["lst"], 2),
        (["disable", "session-stats", "--check"], 3),
    ],
)
def test_json_is_one_document_whatever_happens(world, arguments, status):
    document = world.json(*arguments, status=status).json
    assert document.keys() == DOCUMENT_KEYS and (document["schema"], document["ok"]) == (1, status in (0, 3))
    assert all({"code", "severity", "message", "file", "line", "hint"} <= each.keys() for each in document["findings"])
    assert bool(document["findings"]) == (status in (1, 2))


def test_results_go_to_stdout_and_errors_to_stderr(world):
    run = world.run("add", world.local("heron", bundle("heron", row="storage")), status=1)
    assert run.out == "" and run.err.endswith("Nothing was changed.\n")
    assert re.match(
        r"error\[duplicate-id\]: heron 1.0.0 inserts row 'storage', .*\n  --> .*cordis.patch.yml:2\n",
        run.err[run.err.index("error") :],
    )


def test_a_mistyped_profile_or_command_gets_a_suggestion(world):
    world.run("add", world.local("p", bundle("p")), "-p", "writing")
    assert "Did you mean 'writing'?" in world.refuses("no-profile", "list", "-p", "writng")["hint"]
    assert "'list'" in world.run("lst", status=2).err


def test_a_plugins_text_is_never_markup_or_an_escape(world):
    files = bundle("sly", patch='- insert: [{id: "[bold]\\e[2J\\u202e", name: sly, config: {a: "\\e]0;x\\a"}}]\n')
    world.create(sly={**files, "package.json": files["package.json"].replace("1.0.0", "1\\u001b[31m")})
    for command in ("list", "show sly", "config get sly a", "audit sly", "config set sly b 1 --dry-run"):
        assert not re.search("[\x1b\x07\u202e]", world.run(*command.split()).text)
    assert "row [bold]\\x1b[2J\\u202e" in world.run("show", "sly").out


@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_a_console_that_is_not_utf8(world, encoding):
    world.move_home(world.folder / "用户 😀")
    env = {"PYTHONIOENCODING": encoding}
    world.run("add", world.local("p", plain("p")), "--config", "label=笔记😀", env=env)
    world.run("show", "p", env=env)
    assert world.json("config", "get", "p", "label", env=env).result["value"] == "笔记😀"
    exported = Document(world.run("export", env=env).out).value
    assert "'label': '笔记😀'" in str(exported)


@pytest.mark.parametrize("words", ["show preset-standard", "list --json", "export", "--help", "disable session-stats"])
def test_a_reader_that_goes_away_is_no_error(world, words):
    world.create()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DSHPM, *words.split()], env=world.env, **pipes) as command:
        command.stdout.close()
        assert b"rror" not in command.stderr.read()
        assert command.wait() == 0


def test_several_keys_are_set_as_one_change(world):
    world.create(otter=bundle("otter"))
    world.run("config", "set", "otter", "a=1", "b=x=y", '"c=d"=-5')
    assert world.json("config", "get", "otter").result["value"] == {"a": 1, "b": "x=y", "c=d": -5}
    assert len(world.json("history").result["changes"]) == 1


def test_quick_commands_load_no_heavy_library_and_no_code_that_they_do_not_run(world):
    def loaded(*command):
        listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import dsh_pm.__main__"
        run = world.execute([sys.executable, "-c", listing, *command])
        assert run.status == 0 and "dsh_pm.profile.model" in run.out, run.text
        return {name.removeprefix("dsh_pm.") for name in run.out.splitlines()[-1].split()}

    heavy = {"rich", "git", "psutil", "tree_sitter", "ssl", "requests", "jsonschema_rs", "concurrent.futures"}
    installing = {"sources.stage", "transaction.apply", "trial.verdict"}
    config_checks = {"checks.config.report", "checks.config.schema", "checks.config.values"}
    folder = world.local("p", bundle("p"))
    world.run("add", folder)
    assert not loaded("list") & {
        *heavy,
        *installing,
        "sources.spec",
        "profile.fingerprints",
        "changes.plan",
        "profile.old_history",
        *config_checks,
    }
    assert not loaded("doctor") & {*heavy, *installing}
    assert not loaded("add", folder) & {*heavy, *installing}
    assert not loaded("remove", "p") & {*heavy, "trial.verdict"}


def test_the_readmes_examples_run_and_the_chinese_one_has_the_same(world, gitbash):
    def blocks(name):
        found = re.findall(r"(?s)```sh\n(.*?)```", (environment.ROOT / name).read_text(encoding="utf-8"))
        return [line.partition("  #")[0].strip() for block in found for line in block.splitlines()]

    assert blocks("README.md") == blocks("README.zh.md")
    world.script("dshpm", f'exec "{environment.BIN / "dshpm"}" "$@"')
    world.registry.publish(bundle("dsh-reminder"))
    world.local("my-plugin", plain("my-plugin"))
    world.local(".", {"index.json": json.dumps({"plugins": []})})
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in ("init", "commit --allow-empty -m Start", "update-ref refs/remotes/origin/main HEAD"):
        assert world.execute([*git, *step.split()]).status == 0
    world.env["DSHPM_CATALOG"] = str(world.work / "index.json")
    examples = [line for line in blocks("README.md") if line.startswith("dshpm ")]
    for line in examples:
        # Without it, the DSH that `try` starts would run until Ctrl-C.
        run = world.execute(["sh", "-c", f"{line} -- --help" if line.startswith("dshpm try ") else line])
        assert run.status == 0, (line, run.text)
    assert len(examples) > 8


@not_on_windows("it needs a POSIX terminal")
def test_the_picture_is_current():
    def words(svg):
        return "".join(re.findall(r"<text[^>]*>([^<]*)</text>", svg)).replace("&#160;", " ").split()

    assert words((environment.ROOT / "docs/dry-run.svg").read_text(encoding="utf-8")) == words(picture.picture()), (
        "run picture.py"
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.usefixtures("utf8_console")
def test_installed_outside_the_checkout_it_does_the_same_job(world, gitbash, source):
    """Its dependencies and its build backend come from this environment, so that no index is needed."""
    clone, target = world.work / "clone", world.folder / "site"
    shutil.copytree(environment.ROOT / "dsh_pm", clone / "dsh_pm", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(environment.ROOT / name, clone)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        assert world.execute([*pip, "wheel", *offline, clone]).status == 0
        wanted = next(world.work.glob("dsh_pm-*.whl"))
    else:
        world.github.push(
            "pond/dshpm", {str(p.relative_to(clone)): p.read_bytes() for p in clone.rglob("*") if p.is_file()}
        )
        wanted = "git+https://github.com/pond/dshpm.git"
    run = world.execute([*pip, "install", *offline, "--target", target, wanted])
    assert run.status == 0, run.text
    env = {"PYTHONPATH": str(target)}
    assert world.execute([sys.executable, "-c", "import dsh_pm; print(dsh_pm.__file__)"], env).out.startswith(
        str(target)
    )
    assert world.execute([target / "bin/dshpm", "add", gitbash, "--dsh-version", NEW], env).status == 0
    assert "minimal-gitbash  0.1.2  loads" in world.execute([target / "bin/dsh-pm", "preset", "list"], env).out
    assert "用法：dshpm" in world.execute([target / "bin/dshpm", "--help"], {**env, "DSHPM_LANG": "zh"}).out


@pytest.mark.parametrize("word", [r'D:\my notes" --dry-run', r'D:\my notes"', 'D:" -p work', r'\\server\my notes"'])
def test_a_path_whose_last_backslash_escaped_its_quote_is_refused(world, word):
    world.create()
    assert "backslash" in world.refuses("bad-value", "config", "set", "session-stats", "dir", word)["hint"]


@pytest.mark.parametrize("word", ["D:\\my notes\\", r'C:\tool.exe --name "a b"', 'a 5" disk'])
def test_other_values_with_a_backslash_or_a_quote_stay_as_typed(world, word):
    world.create("- insert: [{id: mine, name: ./mine.mjs, disabled: true}]\n")
    world.run("config", "set", "mine", "dir", word)
    assert world.run("config", "get", "mine", "dir").out == f"{word}\n"


def test_export_and_an_edit_warn_of_a_patch_file_that_is_not_utf8(world):
    world.create()
    patch = "- id: session-stats\n  config: {label: 你好}\n"
    (world.profile / "cordis.patch.yml").write_bytes(patch.encode("gbk"))
    assert world.json("export").codes == ["patch-encoding"]
    assert world.json("disable", "session-stats").codes == ["patch-encoding"]
    assert patch.encode("gbk") in world.patch.read_bytes()
