import json
import shutil

import environment
import pytest
from support import used_home
from support.plugins import bundle, preset, under, write, zipped
from support.systems import needs_sh
from support.world import NEW, OLD

from dsh_pm.changes.add_presets import git_bash_advice
from dsh_pm.profile import presets

pytestmark = pytest.mark.used_home

REPORTER = """
export const inject = ['agentPresets']
export function apply(ctx) {
  setTimeout(async () => {
    for (const { id, broken } of await ctx.agentPresets.list()) {
      const fault = broken ?? (await ctx.agentPresets.standingKeyFor?.(id).then(() => undefined, (error) => error.message))
      console.log(`PRESET ${id} ${fault ?? 'usable'}`)
    }
    setTimeout(() => console.log('REPORTED'), 2500)
  }, 1500)
}
"""
CALLER = """
export const inject = ['tools', 'loader']
export function apply(ctx, { args }) {
  setTimeout(async () => {
    const linked = () => import(`${process.env.DSH_HOME}/profiles/node_modules/@deepseek-ai/dsh-scope/lib/index.js`)
    const { scopeOf } = await ctx.loader.import('@deepseek-ai/dsh-scope').catch(linked)
    try {
      const exec = { signal: new AbortController().signal, callId: 'test' }
      const result = await ctx.tools.get('bash', scopeOf(ctx)).execute({ command: 'echo hi from $0', description: 'test', ...args }, exec)
      console.log('CALL ' + JSON.stringify(result))
    } catch (error) {
      console.log('CALL refused: ' + error.message)
    }
  }, 1000)
}
"""


def report(world, mode="danger-full-access"):
    """What the host itself says of its presets."""
    write(world.profile, {"reporter.mjs": REPORTER})
    home_patch = world.home / "cordis.patch.yml"
    home_patch.write_text(
        f"- insert: [{{id: reporter, name: '{(world.profile / 'reporter.mjs').as_uri()}'}}]\n", encoding="utf-8"
    )
    try:
        return world.boot({"DSH_PERMISSION_MODE": mode}, until="REPORTED")
    finally:
        home_patch.unlink()


def folder(world, name="brief"):
    return world.home / ".agent-presets" / name


def listed(world, *options):
    presets = world.json("preset", "list", *options).result["presets"]
    return {preset["id"]: preset for preset in presets if preset["id"] != used_home.PRESET}


@needs_sh
def test_the_real_preset_runs_bash_on_both_hosts_and_keeps_its_gate(each_host, gitbash):
    world = each_host
    run = world.run("add", gitbash)
    assert "Windows-only" in run.err and "full access" in run.out
    assert ("dshpm-shell-adapter.mjs joins them" in run.out) == (world.host == NEW)
    rows = folder(world, "minimal-gitbash") / "agent.cordis.yml"
    text = rows.read_text(encoding="utf-8").replace("  disabled: !!js process.platform !== 'win32'\n", "")
    rows.write_text(text + "\n- id: caller\n  name: ./caller.mjs\n  config: {args: {}}\n", encoding="utf-8")
    write(rows.parent, {"caller.mjs": CALLER})
    assert world.json("doctor").codes == ["preset-stale"] * (world.host == NEW)
    world.run("doctor", "--fix")
    output = report(world)
    assert "PRESET minimal-gitbash usable" in output and '"text":"hi from bash\\n"' in output
    assert (
        'CALL refused: gitbash-executor: the Git-for-Windows bash runtime cannot start inside the "workspace-write"'
        in report(world, "workspace-write")
    )


@needs_sh
def test_background_calls_reach_start_and_foreground_calls_reach_run(world, gitbash):
    world.run("preset", "add", gitbash)
    rows = folder(world, "minimal-gitbash") / "agent.cordis.yml"
    text = (
        rows.read_text(encoding="utf-8")
        .replace("  disabled: !!js process.platform !== 'win32'\n", "")
        .replace("Background: false", "Background: true")
    )
    proof = world.folder / "ran-in-background"
    callers = [{"args": {}}, {"args": {"run_in_background": True, "command": f"echo x > '{proof}'"}}]
    text += "".join(
        f"\n- {{id: caller{n}, name: ./caller.mjs, config: {json.dumps(config)}}}" for n, config in enumerate(callers)
    )
    write(rows.parent, {"caller.mjs": CALLER, rows.name: text + "\n"})
    world.run("enable", "tool-jobs")
    world.run("doctor", "--fix")
    assert "hi from bash" not in report(world, "workspace-write") and not proof.exists()
    assert '"text":"hi from bash\\n"' in report(world) and proof.exists()


@pytest.mark.fresh_home
def test_the_adapter_on_its_own(world):
    run = world.execute([environment.node(), "--test", environment.ROOT / "tests/shell_adapter.test.mjs"])
    assert run.status == 0, run.text


@pytest.mark.parametrize("key", ["text", "prefix"])
def test_either_persona_key_works_on_either_host(each_host, key):
    each_host.run("preset", "add", each_host.local("brief", preset(key=key)))
    assert "PRESET brief usable" in report(each_host)
    assert (listed(each_host)["brief"]["loads"], listed(each_host)["brief"]["edited"]) == (True, False)


def test_install_edit_force_undo_and_remove(each_host):
    world, source = each_host, each_host.local("brief", preset(**{"notes/a.md": "packaged"}))
    world.create()
    clean, log = world.files(), world.wrap_pnpm()
    world.run("preset", "add", source)
    installed = world.files()
    write(folder(world), {"notes/a.md": "edited", "extra.md": "extra"})
    edited = world.files()
    assert "packaged copy differs in notes/a.md" in world.run("preset", "add", source).out
    assert world.files() == edited and listed(world)["brief"]["edited"] is True
    world.run("preset", "add", source, "--force")
    assert world.files() == {**installed, ".agent-presets/brief/extra.md": b"extra"}
    world.run("undo")
    assert world.files() == edited
    world.run("preset", "remove", "brief")
    assert world.files() == clean and log.read_text(encoding="utf-8") == ""
    assert (world.home / ".dshpm/removed-presets/brief-1/notes/a.md").read_text(encoding="utf-8") == "edited"
    world.run("undo")
    assert world.files() == edited


def test_presets_come_from_every_kind_of_source_without_a_plugin(world, gitbash):
    world.github.push("pond/from-git", preset())
    archive = world.local(
        "d", {"from-zip.zip": zipped(preset()), "kit.zip": zipped(under("kit/presets/inner", preset()))}
    )
    world.run("preset", "add", gitbash, "github:pond/from-git", archive / "from-zip.zip", archive / "kit.zip")
    assert list(listed(world)) == ["from-git", "from-zip", "inner", "minimal-gitbash"]
    assert (listed(world)["minimal-gitbash"]["version"], world.dependencies) == ("0.1.2", {})


def test_a_packages_presets_come_and_go_with_it(each_host, gitbash):
    each_host.create()
    clean = each_host.files()
    each_host.run("add", gitbash)
    (executor := folder(each_host, "minimal-gitbash") / "gitbash-executor.mjs").write_text("broken", encoding="utf-8")
    each_host.run("add", gitbash, "--force")
    assert "toWindowsPath" in executor.read_text(encoding="utf-8")
    each_host.run("remove", gitbash)
    assert each_host.files().keys() - clean.keys() == set()


def test_a_package_that_brings_its_own_row_is_not_given_a_second(world):
    row = "- insert:\n    - {id: preset-own, name: '@deepseek-ai/dsh-agent-preset', config: {id: own, plugins: []}}\n"
    files = under("agent-presets/own", preset())
    world.registry.publish(bundle("own-row", files=files))
    world.run("add", "own-row")
    world.registry.publish(bundle("own-row", "1.1.0", patch=row, files=files))
    world.run("update")
    assert world.dump().count("id: preset-own") == 1 and "preset-own" not in world.patch.read_text(encoding="utf-8")


def test_config_reaches_the_rows_inside_a_preset(each_host, gitbash):
    each_host.run("preset", "add", gitbash)
    before = each_host.files()
    each_host.run("config", "set", "gitbash-executor", "shellPath", r"C:\Program Files\Git\bin\bash.exe")
    assert (
        each_host.json("config", "get", "minimal-gitbash/gitbash-executor", "shellPath")
        .result["value"]
        .endswith("\\bin\\bash.exe")
    )
    assert "shellPath: 'C:\\Program" in (folder(each_host, "minimal-gitbash") / "agent.cordis.yml").read_text(
        encoding="utf-8"
    )
    assert each_host.json("doctor").codes == []
    each_host.run("config", "unset", "gitbash-executor", "shellPath")
    assert each_host.files() == before


def test_config_reaches_into_an_in_box_preset(world):
    world.run("config", "set", "minimal/persona", "prefix", "Be kind.")
    assert "prefix: Be kind." in world.dump()


def test_fix_migrates_a_folder_to_a_row_and_back(world):
    world.use(host=OLD).run("preset", "add", world.local("brief", preset()))
    assert world.use(host=NEW).json("doctor").codes == ["preset-form"] * 2  # The home had one already.
    world.run("doctor", "--fix")
    assert "PRESET brief usable" in report(world)
    shutil.rmtree(folder(world))
    (world.home / ".credentials.yaml").unlink()  # The older host cannot read the newer one's.
    assert world.use(host=OLD).json("doctor", status=1).codes == ["preset-form"] * 2
    world.run("doctor", "--fix")
    assert "PRESET brief usable" in report(world)


def test_fix_does_not_overwrite_a_row_that_was_edited_by_hand(world):
    world.run("preset", "add", world.local("brief", preset()))
    world.patch.write_text(
        world.patch.read_text(encoding="utf-8").replace("prefix: Be brief.", "prefix: Mine."), encoding="utf-8"
    )
    assert world.json("doctor", "--fix").codes == ["preset-stale"] and "Mine." in world.patch.read_text(
        encoding="utf-8"
    )


def test_removing_the_default_resets_it(each_host):
    world = each_host
    world.run("preset", "add", world.local("brief", preset()))
    if world.host == OLD:
        write(world.home, {"settings.yaml": "# mine\nagent-presets:\n  default: brief\n"})
    else:
        world.run("config", "set", "agent-preset-registry", "selectedDefault", "brief")
    assert "was the default preset, which is now 'standard'" in world.run("preset", "remove", "brief").out
    files = world.files()
    assert b"brief" not in files.get("settings.yaml", b"") + files["profiles/web/cordis.patch.yml"]
    assert not folder(world).exists()


def test_a_folder_stays_while_another_profile_uses_it(world):
    source = world.local("brief", preset())
    world.create()
    shutil.copytree(world.profile, world.profile.with_name("other"))
    world.run("preset", "add", source, "-p", "other")
    assert world.json("doctor").codes == []
    world.run("preset", "add", source)
    assert "since profile other uses it" in world.run("preset", "remove", "brief").out
    assert listed(world, "-p", "other")["brief"]["loads"] is True
    world.run("preset", "remove", "brief", "-p", "other")
    assert not folder(world).exists()


@pytest.mark.parametrize(
    ("code", "name", "files"),
    [
        ("no-preset", "empty", {"README.md": ""}),
        ("preset-id", "My Preset", preset()),
        ("preset-id", "minimal", preset()),
        ("preset-broken", "tabs", {"agent.cordis.yml": "- id: a\n\tname: b\n"}),
        ("preset-broken", "map", {"agent.cordis.yml": "id: a\n"}),
        ("preset-broken", "dangling", {"agent.cordis.yml": "- {id: a, name: ./absent.mjs}\n"}),
    ],
)
def test_what_is_no_usable_preset_changes_nothing(each_host, code, name, files):
    each_host.refuses(code, "preset", "add", each_host.local(name, files))


def test_the_hosts_own_presets_stay_and_a_profile_without_presets_says_so(world):
    world.refuses("preset-id", "preset", "remove", "standard")
    world.refuses("no-presets", "preset", "add", world.local("brief", preset()), "-p", "headless")


def test_a_receipt_of_format_1_opens(world):
    world.use(host=OLD).create()
    receipt = {
        "source": "kit@1.0.0",
        "origin": "kit",
        "version": "1.0.0",
        "files": {"preset.yml": "0" * 64},
        "profiles": {"web": {"package": None}},
    }
    write(
        world.home,
        {
            ".dshpm/presets.json": json.dumps({"version": 1, "presets": {"brief": receipt}}),
            **under(".agent-presets/brief", preset()),
        },
    )
    assert [listed(world)["brief"][key] for key in ("source", "version", "edited")] == ["kit@1.0.0", "1.0.0", True]


def test_git_bash_is_looked_for_where_the_executor_looks():
    env = {
        "GIT_BASH": r"X:\b.exe",
        "ProgramFiles": r"C:\P",
        "ProgramFiles(x86)": r"C:\P86",
        "LOCALAPPDATA": r"C:\L",
        "PATH": r"C:\Windows\System32;D:\g",
    }
    order = [
        r"X:\b.exe",
        r"C:\P\Git\bin\bash.exe",
        r"C:\P86\Git\bin\bash.exe",
        r"C:\L\Programs\Git\bin\bash.exe",
        r"D:\g\bash.exe",
        r"C:\Windows\System32\bash.exe",
    ]
    assert [presets.find_bash(env, order[start:].__contains__) for start in range(7)] == [*order, None]
    assert "WSL" in git_bash_advice("p", order[-1], True)[1].message
    assert "missing" in git_bash_advice("p", None, True)[1].message
    assert len(git_bash_advice("p", order[1], True)) == 1


def test_undo_leaves_a_folder_that_another_profile_has_taken_up(each_host):
    each_host.create()
    shutil.copytree(each_host.profile, each_host.profile.with_name("other"))
    for profile in ("web", "other"):
        each_host.run("preset", "add", each_host.local("brief", preset()), "-p", profile)
    assert "since profile other uses it" in each_host.run("undo").out
    (kept,) = listed(each_host, "-p", "other").values()
    assert (kept["loads"], kept["edited"]) == (True, False) and "brief" not in each_host.patch.read_text(
        encoding="utf-8"
    )
