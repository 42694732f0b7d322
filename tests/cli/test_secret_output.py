"""Through the real command: no output holds a secret, and no text from a plugin starts a line."""

import json
import os
import re

import pytest
from support.plugins import bundle, write
from support.secret_configs import MARK, configs
from support.world import NEW

from dsh_pm.formats import secrets, yaml_render
from dsh_pm.formats.values import Js, same
from dsh_pm.formats.yaml_document import Document


@pytest.mark.usefixtures("utf8_console")
def test_generated_secrets_are_in_no_output_and_come_back_through_sync(world):
    config = {f"case{number}": case for number, case in enumerate(configs(150, seed=1))}
    items = [{"insert": [{"id": "mine", "name": "cordis:group", "config": config}]}]
    write(world.work, {"plain.yml": yaml_render.dump({"patch": items})})
    world.create()

    def run(*words, **options):
        text = world.run(*words, "--dsh-version", NEW, **options).text
        assert MARK not in text.replace(str(world.folder), ""), words
        return text

    assert "case149" in run("sync", "plain.yml", "--dry-run", "--diff")
    for words in ("sync plain.yml", "show mine", "config get mine", "remove mine --dry-run", "undo --dry-run"):
        whole = ["--diff"] if "--dry-run" in words else []
        assert all("***" in run(*words.split(), *flags) for flags in (["--json"], whole)[: 1 if "sync" in words else 2])
    write(world.work, {"emptied.yml": "patch: [{insert: [{id: mine, name: 'cordis:group', config: {}}]}]\n"})
    assert "→" in run("sync", "emptied.yml", "--dry-run", "--diff") and "→" in run("sync", "emptied.yml", "--dry-run")
    run("config", "set", "mine", "case0", f"{{apiKey: {{a: x{MARK}}}}}", "--dry-run")
    run("config", "set", "mine", "password", f"*x{MARK}", status=1)
    run("add", "otter", "--config", f"password：x{MARK}", status=1)
    assert "full-width" in (text := run("add", "otter", "--config", f"a＝x{MARK}", status=1)) and "KEY=VALUE" in text
    run("history")
    run("export", "-o", "dshpm.yml")
    exported = (world.work / "dshpm.yml").read_text(encoding="utf-8")
    assert MARK not in exported

    values = []
    secrets.replace(config, lambda _path, secret: values.append(secret.source if isinstance(secret, Js) else secret))
    env = dict(zip(re.findall(r"\$\{env:(\w+)", exported), map(str, values), strict=True))
    world.move_home(world.folder / "second")
    run("sync", "dshpm.yml", env=env)
    assert same(Document.from_bytes(world.patch.read_bytes()).value, items)


SCHEMA = """import z from "@deepseek-ai/schemastery";
export const Config = z.object({
  size: z.number(),
  door: z.string().description("Opens it (at last), they say").role("secret"),
});
export function apply() {}
"""
SETUP = """patch:
  - id: otter
    config:
      licence: ${env:V}
      room: ${env:ROOM|number}
      link: https://pond.example/${env:PART}/feed
      door: marked-hunter
      note: same-as-hunter1-in-env
      size: 4271
mcp:
  far: {url: 'https://pond.example/mcp/hunter2a?ak=hunter3', headers: {X-Session: hunter4}}
  near: {command: docker, args: [run, -e, API_KEY_PROD=hunter5], env: {JWT: hunter6}}
"""
FIRST = {"V": "hunter of the first kind", "ROOM": "4271", "PART": "hunterfirst"}
SECOND = {"V": "hunter-the-second", "ROOM": "4272", "PART": "hunternext"}


class Watched:
    """A profile with every kind of secret, whose commands fail if they print one."""

    def __init__(self, world):
        self.world = world
        self.summary = write(world.folder, {"summary.md": ""}) / "summary.md"
        world.create(otter=bundle("otter", code=SCHEMA))
        write(world.home, {".env": "OTHER=same-as-hunter1-in-env\n"})
        write(world.work, {"dshpm.yml": SETUP})

    def run(self, words, env=None):
        actions = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(self.summary)}
        text = self.world.run(*words.split(), "--dsh-version", NEW, env={**actions, **(env or {})}).text
        printed = text + self.summary.read_text("utf-8")
        assert "hunter" not in printed and not re.search(r'room"?: 427', printed), f"{words}\n{printed}"
        return text


def test_no_command_prints_any_kind_of_secret(world):
    run = Watched(world).run
    assert "size: 4271" in run("sync dshpm.yml --dry-run --diff", FIRST)
    assert not (world.home / ".dshpm").exists()
    run("sync dshpm.yml --json", FIRST)
    assert os.name == "nt" or world.patch.stat().st_mode & 0o777 == 0o600
    for flags in ("", "--diff", "--json"):
        assert "***" in run(f"sync dshpm.yml --dry-run {flags}", SECOND)
    assert "licence" in run("profile diff web dshpm.yml", SECOND)
    run("sync dshpm.yml", SECOND)
    run("profile copy web work")
    assert os.name == "nt" or (world.home / "profiles/work/cordis.patch.yml").stat().st_mode & 0o777 == 0o600
    for words in (
        "show otter",
        "show near --json",
        "config get otter",
        "config get otter licence",
        "config get far --json",
        "config get otter -p work",
        "config keys otter --json",
        "config set otter door other-hunter --dry-run --diff",
        "mcp list",
        "mcp remove far near --dry-run",
        "profile diff web headless --json",
        "undo --dry-run --diff",
        "restore 1 --dry-run --diff",
        "remove otter --diff",
        "history 1 --diff",
        "history 2 --json",
        "undo --dry-run --json",
    ):
        assert "***" in run(words), words
    assert "hunter" not in (world.home / ".dshpm/secrets.json").read_text("utf-8")


def test_what_a_variable_gave_is_exported_as_that_variable(world):
    run = Watched(world).run
    run("sync dshpm.yml", FIRST)
    run("export -o dshpm.yml")
    exported = (world.work / "dshpm.yml").read_text("utf-8")
    assert "hunter" not in exported
    for line in [*SETUP.splitlines()[3:6], "door: ${env:OTTER_DOOR}", "size: 4271", "JWT: ${env:MCP_NEAR_JWT}"]:
        assert line.strip() in exported

    world.patch.write_text(world.patch.read_text("utf-8").replace(FIRST["V"], "hunter by hand"), "utf-8")
    assert "licence: ${env:V}" in run("export")
    write(world.work, {"open.yml": "patch: [{id: otter, config: {licence: public-domain}}]\n"})
    run("sync open.yml")
    assert "licence: public-domain" in run("export")


def test_a_secret_stays_masked_when_its_file_no_longer_parses(world):
    run = Watched(world).run
    run("sync dshpm.yml", FIRST)
    world.patch.write_text(world.patch.read_text("utf-8").replace("    ", "\t") + "- [\n", "utf-8")
    assert "licence: ***" in run("restore --dry-run --diff")


def test_an_error_does_not_quote_what_a_variable_gave(world):
    write(world.work, {"dshpm.yml": "plugins: ['./absent-${env:V}']\n"})
    run = world.run("sync", "dshpm.yml", "--dsh-version", NEW, env={"V": "hunter22"}, status=1)
    assert "absent-***" in run.err and "hunter" not in run.text


def test_a_line_break_in_a_plugins_text_starts_no_line(world):
    row = {"id": "a\nFORGED", "name": "b\nFORGED", "config": {"c\nFORGED": 1}}
    files = {**bundle("sly", "1.0.0\nFORGED"), "cordis.patch.yml": json.dumps([{"insert": [row]}])}
    world.create(json.dumps([{"id": row["id"], "disabled": "no\nFORGED"}, {"id": "d\nFORGED"}]), sly=files)
    for words in ("list", "show sly", "doctor", "remove sly --dry-run"):
        text = world.run(*words.split(), "--dsh-version", NEW, status=None).text
        assert "FORGED" in text and not re.search(r"(?m)^\s*FORGED", text), text


@pytest.mark.usefixtures("utf8_console")
def test_a_table_lines_up_chinese_text(world):
    world.create(a=bundle("a", "一二三"), b=bundle("b", "123456"))
    first, second = world.run("list", "--dsh-version", NEW).out.splitlines()[1:]
    assert first.replace("a  一二三", "b  123456") == second
