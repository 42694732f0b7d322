"""Through the real command: no output holds a secret, and no text from a plugin starts a line."""

import json
import re

from support.plugins import bundle, write
from support.secret_configs import MARK, configs
from support.world import NEW

from dsh_pm.formats import secrets, yaml_render
from dsh_pm.formats.values import Js, same
from dsh_pm.formats.yaml_document import Document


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


def test_a_line_break_in_a_plugins_text_starts_no_line(world):
    row = {"id": "a\nFORGED", "name": "b\nFORGED", "config": {"c\nFORGED": 1}}
    files = {**bundle("sly", "1.0.0\nFORGED"), "cordis.patch.yml": json.dumps([{"insert": [row]}])}
    world.create(json.dumps([{"id": row["id"], "disabled": "no\nFORGED"}, {"id": "d\nFORGED"}]), sly=files)
    for words in ("list", "show sly", "doctor", "remove sly --dry-run"):
        text = world.run(*words.split(), "--dsh-version", NEW, status=None).text
        assert "FORGED" in text and not re.search(r"(?m)^\s*FORGED", text), text


def test_a_table_lines_up_chinese_text(world):
    world.create(a=bundle("a", "一二三"), b=bundle("b", "123456"))
    first, second = world.run("list", "--dsh-version", NEW).out.splitlines()[1:]
    assert first.replace("a  一二三", "b  123456") == second
