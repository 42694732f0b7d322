import json
import re

import environment
import jsonschema
import pytest
from support.plugins import bundle, plain, preset, under, write, zipped
from support.registry import free_port
from support.systems import needs_junctions
from support.world import OLD

from dsh_pm.formats.values import to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.setup_file import read

SCHEMA = json.loads((environment.ROOT / "dsh_pm/dshpm.schema.json").read_text(encoding="utf-8"))
MINE = """\
- insert:
    - id: g
      name: cordis:group
      group: true
      config: []
- id: g
  insert:
    - id: mcp
      name: '@deepseek-ai/dsh-mcp-client'
      disabled: !!js "true || process.env.X"
      config: {serverName: x, url: 'https://me:hunter2x@host/', note: '${env:LITERAL}', env: {API_KEY: hunter3x}}
"""
DECOY = "patch:\n  - insert: [{id: webserver, name: 'cordis:group'}]\n  - {id: timer, config: {id: webserver}}\n"


@pytest.fixture(autouse=True)
def stock(registry):
    registry.publish(
        bundle("otter"), plain("@pond/heron"), bundle("dsh-docs", row="docs", config="{folder: x}"), bundle("last")
    )


def sync(world, text, *flags, name="dshpm.yml", **options):
    write(world.work, {name: text})
    return world.json("sync", name, *flags, **options)


@pytest.mark.slow(OLD)
def test_export_then_sync_into_an_empty_home_gives_the_same_dump(each_host, gitbash):
    world = each_host
    world.registry.publish(bundle("builder", scripts={"postinstall": "node -e 0"}))
    world.github.push("pond/exported", bundle("from-git"))
    world.local(".", {"kit.zip": zipped(bundle("kit"))})
    world.run("add", "last", "otter", gitbash, "github:pond/exported#main", "@pond/heron", "dsh-docs", "./kit.zip")
    world.run("add", "builder", "--deny-build", "builder")
    world.run("preset", "add", world.local("brief", preset()))
    world.patch.write_text(world.patch.read_text(encoding="utf-8") + MINE, encoding="utf-8")
    for command in (
        "disable otter heron session-stats",
        "config set otter n 1",
        "config set gitbash-executor timeoutMs 5",
    ):
        world.run(*command.split())
    world.run("config", "set", "docs", "port", "!!js 40 + 2")
    exported, dump = world.run("export").out, world.dump()
    jsonschema.validate(to_json(Document(exported).value), SCHEMA)
    assert "hunter" not in exported and str(world.folder) not in exported
    write(world.work, {"dshpm.yml": exported})
    missing = [finding["message"] for finding in world.json("sync", "dshpm.yml", status=1).json["findings"]]
    assert missing == [f"the environment variable {name} is not set" for name in ("MCP_URL", "MCP_API_KEY")]
    world.env.update(MCP_URL="me:hunter2x", MCP_API_KEY="hunter3x")
    world.run("sync", "dshpm.yml", "--prune", "--check")

    world.move_home(world.folder / "second")
    log = world.wrap_pnpm()
    world.run("sync", "dshpm.yml")
    assert log.read_text(encoding="utf-8").count("profiles/web") == 1
    assert (world.dump(), world.run("export").out) == (dump, exported)
    world.run("enable", "otter")
    assert world.bundles[:2] == ["last", "otter"]
    world.run("undo")

    log, asked = world.wrap_pnpm(), len(world.github.requests)
    world.set_registry(f"http://127.0.0.1:{free_port()}/")
    for flags in ([], ["--prune"]):
        assert world.json("sync", "dshpm.yml", *flags).json["changed"] is False
    assert (log.read_text(encoding="utf-8"), len(world.github.requests)) == ("", asked)


@needs_junctions
def test_a_list_of_sources_is_enough_and_one_undo_reverts_it(world):
    world.create()
    before = world.files()
    write(world.work / "team/mine", bundle("mine"))
    sync(world, "\ufeff# 插件\r\n- otter\r\n- '@pond/heron'\r\n- ./mine\r\n", name="team/dshpm.yml")
    assert list(world.states()) == ["otter", "mine", "@pond/heron"]
    world.run("undo")
    assert world.files() == before


def test_what_the_file_does_not_name_stays_unless_pruned(world):
    world.run("add", "otter", "last", "@pond/heron", "dsh-docs")
    world.patch.write_text(
        world.patch.read_text(encoding="utf-8") + "# About docs.\n- id: docs\n  config: {folder: y}  # why\n" + MINE,
        encoding="utf-8",
    )
    text = "plugins:\n  - source: dsh-docs\n    config: {folder: y}\n  - {source: otter, enabled: false}\n"
    sync(world, text)
    assert world.states() == {"last": "enabled", "dsh-docs": "enabled", "@pond/heron": "enabled", "otter": "disabled"}
    sync(world, text, "--prune")
    assert world.states() == {"dsh-docs": "enabled", "otter": "disabled"}
    assert world.patch.read_text(encoding="utf-8").endswith(
        "allowed).\n# About docs.\n- id: docs\n  config: {folder: y}  # why\n"
    )
    sync(world, "[otter, dsh-docs]")
    assert world.bundles == ["otter", "dsh-docs"]


@pytest.mark.parametrize(
    ("text", "code", "line", "said"),
    [
        ("version: 1\nplugin:\n  - otter\n", "bad-setup", 2, "Did you mean 'plugins'?"),
        ("plugins:\n  - source: otter\n    enabled: no\n", "bad-setup", 3, "true or false"),
        ('version: "2"\nplugins: [otter]\n', "bad-setup", 1, "the number 2"),
        ("plugins:\n  - otter\n  - 5\n", "bad-setup", 3, "SOURCE"),
        ("plugins:\n  - @pond/heron\n", "bad-setup", 2, "in quotes"),
        ("plugins: [otter,\n  otter@1]\n", "bad-source", 2, "one of them"),
        ("patch:\n  - insret: []\n", "bad-setup", 2, "'insert'"),
        ("presets:\n  - id: a\n    files: {../x: y}\n", "bad-setup", 3, "Correct"),
        ("# new\nversion: 3\nwhatever: 1\n", "newer-format", 2, "Upgrade dshpm"),
        ("patch:\n  - {id: timer}\n  - id: [a, b]\n    disabled: true\n", "bad-setup", 3, "text"),
        ("builds: {a: yes}\nprofile: web\n", "bad-setup", 1, "true or false"),
        ("plugins:\n  - otter\n  - sorce: last\n", "bad-setup", 3, "'source'"),
        ("plugins:\n  - otter\n  - ./otter-2\n", "not-found", 3, ""),
        (DECOY, "duplicate-id", 2, "another id"),
        ("- otter\n# 插件\n".encode("gbk"), "bad-setup", 2, "UTF-8"),
        ("plugins:\n  - otter\n  - never-published\n", "not-found", 3, "Check the name"),
        ("patch:\n  - insert:\n      - {id: webserver, name: 'cordis:group'}\n", "duplicate-id", 3, "another id"),
    ],
)
def test_a_faulty_file_gets_its_line_and_a_suggestion(world, text, code, line, said):
    write(world.work, {"dshpm.yml": text})
    finding = world.refuses(code, "sync", "dshpm.yml")
    assert (finding["file"], finding["line"]) == ("dshpm.yml", line) and said in finding["hint"]


def test_the_schema_in_the_docs_leads_to_the_one_that_is_used():
    link = environment.ROOT / "docs/dshpm.schema.json"
    assert (link.parent / json.loads(link.read_text(encoding="utf-8"))["$ref"]).samefile(read.SCHEMA)


def test_a_file_in_utf16_is_read(world):
    sync(world, "# 插件\r\npatch: [{id: timer, config: {note: 插件}}]\r\n".encode("utf-16"))
    assert world.json("config", "get", "timer").result["value"] == {"note": "插件"}


def test_export_does_not_drop_what_a_teams_file_names(world):
    team = "plugins: [otter, last]\npatch: [{id: timer, disabled: true}]\n"
    write(world.work, {"dshpm.yml": team, "other.yml": "name: ci\n"})
    assert "dshpm sync" in world.refuses("would-overwrite", "export", "-o", "dshpm.yml")["hint"]
    world.refuses("would-overwrite", "export", "-o", "other.yml")
    write(world.work, {"patch.yml": "- insert: [{id: a, name: a}]\n"})
    assert "not a set-up file" in world.refuses("would-overwrite", "export", "-o", "patch.yml")["message"]
    world.run("add", "otter")
    assert world.refuses("would-overwrite", "export", "-o", "dshpm.yml")["message"].endswith(": last, timer")
    assert (world.work / "dshpm.yml").read_text(encoding="utf-8") == team
    world.run("sync", "dshpm.yml")
    world.run("export", "-o", "dshpm.yml")
    world.run("remove", "last")
    world.run("export", "-o", "dshpm.yml")
    world.run("export", "-o", "other.yml", "--force")
    assert (world.work / "dshpm.yml").read_text(encoding="utf-8") == (world.work / "other.yml").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(("name", "own"), [("mine", ["base", "web-app"]), ("web", ["base", "headless"])])
def test_an_export_keeps_the_profiles_choice_of_dshs_own_bundles(world, name, own):
    world.create()
    bundles = [f"@deepseek-ai/dsh-{word}" for word in own]
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"].update(bundles=bundles))
    world.profile.rename(world.profile.with_name(name))
    exported = world.run("export", "-p", name).out
    world.move_home(world.folder / "second")
    sync(world, exported)
    world.profile = world.profile.with_name(name)
    assert world.manifest["dsh"]["profile"]["bundles"] == bundles
    assert world.run("export", "-p", name).out == exported
    world.run("sync", "dshpm.yml", "--prune", "--check")


def test_export_says_what_is_not_portable(world):
    world.create("- insert: [{id: local, name: ./mine.mjs, disabled: true}]\n", copied=bundle("copied"))
    world.run("add", write(world.folder / "elsewhere", bundle("linked")))
    with open(world.profile / "pnpm-workspace.yaml", "a", encoding="utf-8") as workspace:
        workspace.write("patchedDependencies: {otter: patches/otter.patch}\n")
    run = world.json("export")
    assert run.codes == ["not-portable"] * 4 and "patchedDependencies" in run.out


def test_annotations_stand_on_the_files_lines_and_a_plugins_text_is_no_command(world):
    world.registry.publish(
        bundle("sly", scripts={"postinstall": "echo 100%\n::add-mask::x\n##[error]y\r::stop-commands::z"})
    )
    write(world.work, {"a,b.yml": "plugins:\n  - otter\n  - sly\n"})
    run = world.run("sync", "a,b.yml", "--check", status=1, env={"GITHUB_ACTIONS": "true"})
    commands = [line for line in run.text.splitlines() if line.lstrip().startswith("::") or "##[" in line]
    assert len(commands) == 1 and commands[0].startswith("::error file=a%2Cb.yml,line=3,title=build-undecided::")
    assert "100%25%0A::add-mask" in commands[0] and "##[" not in commands[0]


@pytest.mark.used_home
def test_the_example_file_boots(each_host, gitbash):
    example = environment.ROOT / "examples/dshpm.yml"
    jsonschema.validate(Document(example.read_text(encoding="utf-8")).value, SCHEMA)
    each_host.run("sync", example, env={"NOTES_TOKEN": "x"})
    assert "already installed" in each_host.boot()


def test_secrets_in_a_presets_own_files_and_in_headers_stay_out_of_the_export(world):
    config = "{maxToken: 10, headers: [{name: Authorization, value: hunter1x}], args: ['X-Api-Key: hunter2x'], url: 'https://a:hun/ter3x@h/'}"
    world.create(f"- id: timer\n  config: {config}\n- id: [odd]\n")
    world.run("preset", "add", world.local("brief", preset()))
    code = "const token = read(); const apiKey = 'hunter6x'"
    write(
        world.home / ".agent-presets/brief",
        {".env": "API_KEY=hunter4x\n", "c.json": '{"apiKey": "hunter5x"}', "a.mjs": code},
    )
    exported = world.run("export").out
    assert not re.search(r"ter\dx", exported) and "maxToken: 10" in exported and "token = read()" in exported


def test_a_row_without_an_id_is_not_doubled_and_config_keys_are_dotted(world):
    for number in (1, 2):
        rows = f"patch: [{{insert: [{{name: 'cordis:group', extra: {number}}}]}}]\n"
        sync(world, rows + "plugins: [{source: otter, config: {a.b: 5}}]\n")
    assert world.patch.read_text(encoding="utf-8").count("cordis:group") == 1
    assert world.json("config", "get", "otter").result["value"] == {"a": {"b": 5}}


def test_a_secret_that_is_a_number_comes_back_as_one(world):
    world.create("- id: timer\n  config: {password: 123456, note: '${env:A|number}', price: '$${env:B}'}\n")
    exported, config = world.run("export").out, world.json("config", "get", "timer", "--reveal").result["value"]
    assert "123456" not in exported
    world.move_home(world.folder / "second")
    write(world.work, {"dshpm.yml": exported})
    assert world.refuses("env-missing", "sync", "dshpm.yml")
    assert "not a number" in world.refuses("bad-setup", "sync", "dshpm.yml", env={"TIMER_PASSWORD": "12x"})["message"]
    world.run("sync", "dshpm.yml", env={"TIMER_PASSWORD": "123456"})
    assert world.json("config", "get", "timer", "--reveal").result["value"] == config
    assert config["password"] == 123456


def test_sync_judges_a_preset_as_the_command_that_installs_it_would(each_host):
    world, broken = each_host, {"agent.cordis.yml": "- id: tool\n  name: ./absent.js\n"}
    world.registry.publish(bundle("half-done", files=under("agent-presets/half", broken)))
    assert "preset-broken" in world.json("add", "half-done", "--dry-run").codes
    assert "preset-broken" in sync(world, "[half-done]").codes
    world.local("alone", broken)
    write(world.work, {"dshpm.yml": "presets: [./alone]"})
    world.refuses("preset-broken", "sync", "dshpm.yml")


def test_an_edited_ref_is_the_one_that_update_follows(world):
    commit = world.github.push("pond/two-refs", bundle("two-refs"))
    world.github.push("pond/two-refs", bundle("two-refs", "2.0.0"), branch="dev")
    for ref in ("main", "dev"):
        assert sync(world, f"plugins: [{{source: 'github:pond/two-refs#{commit}', ref: {ref}}}]").json["actions"]
    world.run("sync", "dshpm.yml", "--check")
    world.run("update")
    assert world.version("two-refs") == "2.0.0"
