"""A preview fits one screen, and --diff and the JSON keep everything."""

import pytest
from support.plugins import bundle, preset, write
from support.world import MID, NEW, OLD

SCREEN = 24
OFFLINE = ("--dsh-version", NEW)


def preview(world, *words, **options):
    text = world.run(*words, "--dry-run", **options).text
    assert len(text.splitlines()) <= SCREEN, text
    return text


@pytest.mark.parametrize("host", [OLD, MID, NEW])
@pytest.mark.usefixtures("utf8_console")
def test_the_example_of_the_help_fits_one_screen_and_so_does_the_way_back(world, gitbash, host):
    version = ("--dsh-version", host)
    assert f"dshpm add {gitbash} --dry-run" in world.run("--help").out
    text = preview(world, "add", gitbash, *version)
    assert "preset, 4 files" in text and "add --diff" in text and "\n+" not in text
    if host == NEW:
        assert " + dshpm-shell-adapter.mjs " in text
        diff = world.json("add", gitbash, "--dry-run", *version).result["diff"]
        assert diff.count("\n") > 600 and diff in world.run("add", gitbash, "--diff", *version).out
        for words in (["undo"], ["remove", gitbash]):
            assert "\n-" not in preview(world, *words, *version)


@pytest.mark.usefixtures("utf8_console")
def test_only_the_values_that_differ_are_named_though_the_override_restates_all(world):
    world.create(otter=bundle("otter", config="{minutes: 3, apiKey: old-secret, tags: [a], kept: 1}"))
    config = "{minutes: 5, apiKey: new-secret, tags: [a, b], kept: 1}"
    write(world.work, {"dshpm.yml": f"patch: [{{id: otter, config: {config}}}]\n"})
    text = preview(world, "sync", "dshpm.yml", *OFFLINE)
    assert [line.strip() for line in text.splitlines() if "→" in line] == [
        "minutes: 3 → 5",
        "apiKey: *** → ***",
        "tags: [a] → [a, b]",
    ]
    assert "-secret" not in text and "\n+    minutes: 5\n" in text

    legacy = {"PYTHONIOENCODING": "cp1252"}
    assert "a.b: (not set) -> 1\n" in world.run("config", "set", "otter", "a.b", "1", *OFFLINE, env=legacy).out
    assert "a.b: 1 → (not set)\n" in preview(world, "undo", *OFFLINE)


@pytest.mark.usefixtures("utf8_console")
def test_long_values_are_shown_where_they_differ_and_many_keys_are_counted(world):
    def patch(word, number):
        keys = "".join(f"        key{index}: {number}\n" for index in range(40))
        text = f"        text: {'Be kind. ' * 30}{word}{' Be brief.' * 30}\n"
        return f"- insert:\n    - id: mine\n      name: cordis:group\n      config:\n{text}{keys}"

    world.create(patch("Always", 1))
    write(world.work, {"dshpm.yml": f"patch:\n{patch('Never', 2)}"})
    text = preview(world, "sync", "dshpm.yml", *OFFLINE)
    [line] = [line for line in text.splitlines() if line.startswith("     text: ")]
    assert "Always" in line and "Never" in line and max(map(len, text.splitlines())) <= 120
    assert "and 36 more keys" in text and "more lines change" in text
    assert "key39: 1 → 2" in world.run("sync", "dshpm.yml", "--dry-run", "--diff", *OFFLINE).out


@pytest.mark.usefixtures("utf8_console")
def test_an_edit_inside_a_preset_shows_the_persons_line_and_not_the_generated_row(world):
    world.run("preset", "add", world.local("brief", preset(key="prefix")), *OFFLINE)
    text = preview(world, "config", "set", "brief/persona", "prefix", "Be long.", *OFFLINE)
    assert "persona.prefix: Be brief. → Be long.\n" in text
    assert (
        text.count("@@") == 1 and "@@ brief/agent.cordis.yml:5\n-    prefix: Be brief.\n+    prefix: Be long." in text
    )


@pytest.mark.parametrize("command", ["doctor --fix", "rescue"])
def test_a_repair_shows_the_lines_that_it_changes(world, command):
    world.create("".join(f"# Line {number}.\n" for number in range(60)))
    manifest = world.profile / "package.json"
    manifest.write_text(manifest.read_text(encoding="utf-8").replace('web-app"', 'web-app",'), encoding="utf-8")
    text = preview(world, *command.split(), *OFFLINE)
    assert '\n-        "@deepseek-ai/dsh-web-app",\n+        "@deepseek-ai/dsh-web-app"\n' in text
    assert "Line 59" not in text
