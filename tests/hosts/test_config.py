import json

import pytest
from support.plugins import bundle, plain

ROW = """\
- insert:
    - id: docs
      name: dsh-docs
      config:
        host: "a"   # where
        port: !!js 40 + 2
"""
OVERRIDER = "- insert: [{id: tuner, name: tuner}]\n- id: session-title\n  config: {fallbackMaxWords: 9, fallbackMaxBytes: 40, maxTitleBytes: 80}\n"


@pytest.fixture
def docs(world):
    world.create(**{"dsh-docs": bundle("dsh-docs", patch=ROW)})
    return world


def value(world, *arguments):
    return world.json("config", "get", *arguments).result["value"]


@pytest.mark.used_home
def test_set_restates_the_other_keys_as_written_and_unset_takes_it_all_back(docs):
    before = docs.files()
    docs.run("config", "set", "dsh-docs", "host", "b")
    assert (
        docs.patch.read_text(encoding="utf-8")
        == docs.planted_patch + "- id: docs\n  config:\n    host: b   # where\n    port: !!js 40 + 2\n"
    )
    assert docs.json("config", "set", "docs", "host", "b").json["changed"] is False
    docs.run("config", "set", "docs", "deep.er", "-5")
    assert docs.marks() == ['dsh-docs@1.0.0 {"host":"b","port":42,"deep":{"er":-5}}']
    docs.run("config", "unset", "docs", "deep.er")
    docs.run("config", "unset", "docs", "host")
    assert value(docs, "docs") == {"host": "a", "port": {"!!js": "40 + 2"}}
    assert docs.patch.read_bytes() == before["profiles/web/cordis.patch.yml"]


@pytest.mark.used_home
def test_keys_reach_into_lists_and_a_windows_path_survives(docs):
    file = {"path": "D:\\notes\\*.md", "label": "notes", "mode": "inline"}
    for key, text in file.items():
        docs.run("config", "set", "docs", f"presets.0.files[0].{key}", text)
    docs.run("config", "set", "docs", "presets.0.files.1", r"{path: 'D:\new', label: 新}")
    assert docs.run("config", "get", "docs", "presets.0.files.0.path").out == "D:\\notes\\*.md\n"
    assert json.loads(docs.marks()[0].partition(" ")[2])["presets"] == [
        {"files": [file, {"path": "D:\\new", "label": "新"}]}
    ]
    docs.run("config", "unset", "docs", "presets.0.files.0")
    assert value(docs, "docs", "presets.0.files.0.label") == "新"


def test_bad_keys_values_and_names_change_nothing(docs):
    docs.refuses("bad-key", "config", "set", "docs", "host.inner", "1")
    docs.refuses("bad-key", "config", "set", "docs", "list.3", "1")
    docs.refuses("bad-value", "config", "set", "docs", "host", "[a")
    docs.refuses("no-such-key", "config", "get", "docs", "nope")
    assert "Did you mean 'docs'?" in docs.refuses("unknown-name", "config", "set", "dosc", "a", "1")["hint"]


@pytest.mark.used_home
def test_an_in_box_row_keeps_its_expressions(each_host):
    each_host.create()
    before = value(each_host, "webserver")
    each_host.run("config", "set", "webserver", "host", "127.0.0.1")
    assert "!!js" in before["port"] and value(each_host, "webserver") == {**before, "host": "127.0.0.1"}
    each_host.boot()


def test_in_box_config_is_not_guessed_without_a_host(docs):
    docs.refuses("unknown", "config", "set", "webserver", "host", "x", "--dsh-version", "0.2.1-rc.2")


def test_an_edit_that_the_home_layer_masks_says_so(docs):
    (docs.home / "cordis.patch.yml").write_text(
        "- id: docs\n  config: {host: home, port: 1}\n  disabled: true\n", encoding="utf-8"
    )
    assert docs.json("config", "set", "docs", "host", "b").codes == ["masked"]
    assert docs.json("enable", "docs").codes == ["masked"]
    assert docs.json("show", "docs").result["rows"][0]["config_set_by"]["layer"] == "home"


@pytest.mark.parametrize(
    "text",
    [
        "- id: docs\n  config:\n    host: 主机\n",
        "\ufeff- id: docs\r\n  config:\r\n    host: 主机\r\n",
        "    -   id: docs\n        config:\n                host: 主机",
        "[{id: docs, config: {host: 主机}}]\n",
    ],
)
def test_every_style_of_file_gives_the_same_result(docs, text):
    docs.patch.write_bytes(text.encode())
    docs.run("config", "set", "docs", "thresholdMinutes", "5")
    assert value(docs, "docs") == {"host": "主机", "thresholdMinutes": 5}
    docs.run("config", "unset", "docs", "thresholdMinutes")
    assert docs.patch.read_bytes() == text.encode()


def test_secrets_are_masked_until_asked_for(docs):
    runs = [docs.run("config", "set", "docs", "apiKey", "hunter2x", *flags) for flags in (["--dry-run"], ["--json"])]
    runs += [
        docs.run("show", "docs"),
        docs.json("show", "docs"),
        docs.run("config", "get", "docs"),
        docs.json("config", "get", "docs", "apiKey"),
    ]
    assert all("hunter2x" not in run.text and "***" in run.out for run in runs)
    assert docs.run("config", "get", "docs", "apiKey").out == "hunter2x\n"
    assert value(docs, "docs", "apiKey", "--reveal") == "hunter2x"
    docs.run("config", "set", "docs", "url", "https://me:hunter3x@host/")
    assert "hunter3x" in docs.run("show", "docs", "--reveal").out and "hunter3x" not in docs.run("show", "docs").out


def test_show_names_the_source_state_rows_and_layers(docs):
    shown = docs.json("show", "docs").result
    assert (shown["name"], shown["version"], shown["state"]) == ("dsh-docs", "1.0.0", "enabled")
    assert (shown["rows"][0]["config_set_by"]["layer"], shown["rows"][0]["config_set_by"]["line"]) == ("dsh-docs", 4)
    assert "config set by @deepseek-ai/dsh-web-app" in docs.run("show", "webserver").out


def test_disable_holds_through_dsh_plugin_and_enable_restores_the_order(each_host):
    world = each_host
    world.registry.publish(
        bundle("otter"), bundle("tuner", patch=OVERRIDER), bundle("two"), plain("@pond/heron"), bundle("last")
    )
    world.run("add", "otter", "tuner", "two@1.0.0", "@pond/heron")
    patch = world.patch.read_bytes()
    world.run("disable", "tuner", "otter", "heron")
    assert world.json("disable", "tuner").json["changed"] is False
    assert world.dsh("plugin", "--profile", "web", "add", "last").status == 0
    assert world.marks() == ["last@1.0.0 null", "two@1.0.0 null"]
    assert value(world, "session-title", "fallbackMaxWords") == 5
    world.run("config", "set", "otter", "n", "1")
    assert world.json("doctor").codes == []
    world.run("config", "unset", "otter", "n")
    world.run("enable", "tuner", "@pond/heron", "otter")
    assert (world.bundles, world.patch.read_bytes()) == (["otter", "tuner", "two", "last"], patch)
    assert "devDependencies" not in world.manifest


@pytest.mark.parametrize("switch", ["row", "bundle"])
@pytest.mark.used_home
def test_enable_undoes_a_switch_made_on_dshs_plugin_page(world, switch):
    world.registry.publish(bundle("otter"))
    world.run("add", "otter")
    if switch == "row":
        world.patch.write_text("- id: otter\n  disabled: true\n", encoding="utf-8")
    else:
        world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].pop())
    assert world.states() == {"otter": "disabled"}
    world.run("enable", "otter")
    assert world.marks() == ["otter@1.0.0 null"]


def test_one_row_of_a_bundle_is_switched_and_a_condition_is_kept(world):
    rows = "- insert: [{id: a, name: multi}, {id: b, name: multi, disabled: !!js x()}, {id: c, name: multi, disabled: true}]\n"
    world.create(multi=bundle("multi", patch=rows))
    world.run("disable", "a")
    assert world.states() == {"multi": "unknown"}
    world.run("disable", "b")
    world.run("enable", "multi")
    assert world.patch.read_text(encoding="utf-8") == "# Mine.\n[]\n"
    world.run("enable", "c")
    assert [row["enabled"] for row in world.json("show", "multi").result["rows"]] == [True, None, True]
    world.refuses("ambiguous-name", "config", "set", "multi", "k", "1")


@pytest.mark.used_home
def test_an_in_box_row_that_others_wait_for_is_not_switched_off(each_host):
    each_host.create()
    each_host.refuses("needed-row-off", "disable", "llm")
    each_host.run("disable", "session-stats")
    assert "session-stats" not in each_host.boot()
