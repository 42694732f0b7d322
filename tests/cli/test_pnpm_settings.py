"""Profiles with pnpm settings of their own, and sources that are gone."""

import shutil

import pytest
from support.plugins import bundle, plain, tgz, write
from support.registry import free_port

pytestmark = pytest.mark.slow("pnpm11")

TRACE = "node -e \"require('fs').appendFileSync(process.env.TRACE, 'x')\""
PATCH = """diff --git a/note.txt b/note.txt
--- a/note.txt
+++ b/note.txt
@@ -1 +1 @@
-old
+new
"""


@pytest.fixture(autouse=True)
def pond(world):
    note = {"note.txt": "old\n"}
    world.registry.publish(
        plain("sedge", files=note),
        bundle("vole", files=note, dependencies={"sedge": "1"}),
        bundle("vole", "2.0.0"),
        bundle("newt"),
        bundle("newt", "1.1.0"),
        bundle("toad"),
        bundle("toolsmith", scripts={"postinstall": TRACE}),
    )
    world.env["TRACE"] = str(world.folder / "trace")
    world.create()


def settings(world, more=""):
    file = world.profile / "pnpm-workspace.yaml"
    file.write_text(file.read_text(encoding="utf-8") + more, encoding="utf-8")
    return file.read_text(encoding="utf-8")


def pnpm(world, *arguments):
    run = world.execute([world.pnpm, *arguments], cwd=world.profile)
    assert run.status == 0, run.text


def codes(run):
    return [finding["code"] for finding in run.json["findings"]]


def test_a_plugins_settings_go_with_it_and_come_back(each_pnpm):
    world = each_pnpm
    write(world.profile, {"patches/note.patch": PATCH})
    patches = "patchedDependencies:\n  vole@1.0.0: patches/note.patch\n  sedge: patches/note.patch\n"
    settings(world, patches + "overrides:\n  vole>sedge: 1.0.0\n  other: $vole\nallowBuilds:\n  vole@1.0.0: true\n")
    world.run("add", "vole@1")
    assert (world.profile / "node_modules/vole/note.txt").read_text(encoding="utf-8") == "new\n"
    assert "vole@1.0.0" in world.refuses("pnpm-setting", "add", "vole@2", "--dry-run")["message"]
    run = world.json("remove", "vole")
    assert codes(run).count("setting-removed") == 4 and "could not run" not in run.err
    assert "other:" in settings(world) and not any(
        word in settings(world) for word in ("$", "vole>", "patch", "allowB")
    )
    world.run("undo")
    assert (world.profile / "node_modules/sedge/note.txt").read_text(encoding="utf-8") == "new\n"


def test_settings_stay_while_another_plugin_uses_the_package(world):
    world.registry.publish(bundle("needs-toolsmith", dependencies={"toolsmith": "1"}))
    world.run("add", "toolsmith", "needs-toolsmith", "--allow-build", "toolsmith")
    world.run("remove", "toolsmith")
    assert "toolsmith: true" in settings(world) and world.version("toolsmith") == "1.0.0"


def test_a_deleted_archive_does_not_hold_up_other_changes(each_pnpm):
    world = each_pnpm
    file = world.local(".", {"t.tgz": tgz(bundle("from-archive"))}) / "t.tgz"
    world.run("add", "newt@1.0.0")
    world.edit_manifest(lambda fields: fields["dependencies"].update({"newt": "^1.0.0"}))
    pnpm(world, "add", file)
    file.unlink()
    world.run("add", "toad")
    assert "could not run" not in world.run("remove", "toad").err
    assert world.version("from-archive") == world.version("newt") == "1.0.0"
    assert world.manifest["dependencies"]["newt"] == "^1.0.0"
    assert "source-missing" in world.json("doctor").codes
    world.run("remove", "from-archive")
    world.run("undo")
    assert world.version("from-archive") == "1.0.0"


@pytest.mark.parametrize("is_store_gone", [False, True])
def test_a_profile_from_another_store_loses_only_the_removed_plugin_offline(each_pnpm, is_store_gone):
    world, store = each_pnpm, each_pnpm.folder / "other-machine"
    world.run("add", "vole@1", "toad", env={"XDG_DATA_HOME": str(store)})
    if is_store_gone:
        shutil.rmtree(store)
    world.set_registry(f"http://127.0.0.1:{free_port()}/")
    run = world.run("remove", "toad", env={"XDG_DATA_HOME": str(world.folder / "empty")})
    assert ("could not run" in run.err) == is_store_gone
    assert world.states() == {"vole": "enabled"} and world.version("sedge") == "1.0.0"


@pytest.mark.parametrize("obstacle", ["folder", "dependency", "hook", "patch", "workspace", "no-pnpm"])
def test_a_plugin_can_be_removed_when_pnpm_cannot_run(world, obstacle):
    folder = world.local("copied", bundle("copied"))
    world.run("add", "toad", "newt", f"file:{folder}")
    match obstacle:
        case "folder":
            shutil.rmtree(folder)
            world.refuses("other-dependency", "add", "vole", "--dry-run")
        case "dependency":
            world.edit_manifest(lambda fields: fields["dependencies"].update({"unpublished": "1"}))
        case "hook":
            write(world.profile, {".pnpmfile.cjs": "throw new Error('broken')"})
        case "patch":
            settings(world, "patchedDependencies:\n  newt: patches/lost.patch\n")
        case "workspace":
            settings(world, "overrides: [\n")
        case "no-pnpm":
            world.env["DSHPM_PNPM"] = str(world.folder / "uninstalled")
    world.run("remove", "toad")
    assert "toad" not in world.manifest["dependencies"] and not (world.profile / "node_modules/toad").exists()
    lock = (world.profile / "pnpm-lock.yaml").read_text(encoding="utf-8")
    assert "toad" not in lock and "newt@1.1.0" in lock
    assert world.states()["newt"] == world.states()["copied"] == "enabled"


def test_the_preview_follows_local_overrides_and_hooks(each_pnpm):
    world = each_pnpm
    hook = "exports.hooks = {readPackage(p) { if (p.name === 'vole') p.dependencies.toolsmith = '1'; return p }}"
    write(world.profile, {".pnpmfile.cjs": hook})
    write(world.profile / "vendor/sedge", plain("sedge", "7.0.0"))
    settings(world, "overrides:\n  sedge: file:./vendor/sedge\n")
    assert "toolsmith" in world.refuses("build-undecided", "add", "vole@1", "--dry-run")["message"]
    world.run("add", "vole@1", "--deny-build", "toolsmith")
    assert world.version("sedge") == "7.0.0"


@pytest.mark.parametrize(
    ("setting", "runs"),
    [
        ("allowBuilds: {toolsmith@0.9.0 || 1.0.0: true}", True),
        ("allowBuilds: {toolsmith: true, toolsmith@1.0.0: false}", False),
        ("ignoreScripts: true", False),
        ("dangerouslyAllowAllBuilds: true", True),
    ],
)
def test_scripts_that_a_setting_decides_are_not_asked_about(world, setting, runs):
    settings(world, f"{setting}\n")
    world.run("add", "toolsmith")
    assert (world.folder / "trace").exists() == runs
    assert setting in settings(world)


def test_a_flag_replaces_a_denial_of_one_version(world):
    settings(world, "allowBuilds: {toolsmith@1.0.0: false}\n")
    world.run("add", "toolsmith")
    world.run("add", "toolsmith", "--allow-build", "toolsmith")
    assert (world.folder / "trace").read_text(encoding="utf-8") == "x"


def test_a_flag_that_a_global_setting_defeats_is_reported(each_pnpm):
    env = {"pnpm_config_ignore_scripts": "true"}
    assert each_pnpm.json("add", "toolsmith", "--allow-build", "toolsmith", "--dry-run", env=env).codes == [
        "pnpm-setting"
    ]
    env = {"pnpm_config_dangerously_allow_all_builds": "true"}
    each_pnpm.refuses("pnpm-setting", "add", "toolsmith", "--deny-build", "toolsmith", env=env)


def test_a_failing_script_is_named_with_its_last_lines(each_pnpm):
    script = "node -e \"console.log('EACCES: no compiler was found.'); process.exit(3)\""
    name = "@a-scope-so-long-that/pnpm-shortens-it-to-connect"
    each_pnpm.registry.publish(bundle(name, scripts={"postinstall": script}))
    message = each_pnpm.refuses("pnpm-failed", "add", name, "--allow-build", name)["message"]
    assert message.startswith(f"the postinstall script of {name} failed")
    assert message.endswith("  EACCES: no compiler was found.")
    each_pnpm.github.push("pond/bad-prepare", bundle("bad-prepare", scripts={"prepare": script}))
    finding = each_pnpm.refuses("pnpm-failed", "add", "github:pond/bad-prepare", "--allow-build", "bad-prepare")
    assert finding["message"].startswith("the prepare script of bad-prepare failed"), finding["message"]
    assert "no compiler was found." in finding["message"]


def test_a_refusal_comes_before_the_question_about_scripts(world):
    world.registry.publish(bundle("late-toolsmith", scripts={"postinstall": TRACE}, engines={"dsh": ">=9"}))
    assert world.json("add", "late-toolsmith", status=1).codes == ["incompatible"]


def test_a_missing_peer_setting_is_named_and_restored(world):
    world.registry.publish(bundle("peer-of-host", peerDependencies={"@deepseek-ai/cordis": "*"}))
    write(world.profile, {"pnpm-workspace.yaml": "packages:\n  - .\nnodeLinker: hoisted\n"})
    assert "autoInstallPeers" in world.refuses("pnpm-setting", "add", "peer-of-host")["message"]
    assert world.json("doctor").codes == ["pnpm-setting"]
    world.run("doctor", "--fix")
    world.run("add", "peer-of-host")


def test_the_peers_of_a_host_package_that_is_left_out_do_not_count(world):
    tools = "@deepseek-ai/dsh-tools"
    world.registry.publish(
        plain(tools, peerDependencies={"@deepseek-ai/cordis": "*"}), bundle("copier", dependencies={tools: "*"})
    )
    write(world.profile, {"pnpm-workspace.yaml": "packages:\n  - .\nnodeLinker: hoisted\n"})
    world.run("add", "copier")
    assert not (world.profile / "node_modules" / tools).exists()


def test_update_says_why_it_leaves_a_catalog_entry(world):
    settings(world, "catalog:\n  toad: ^1.0.0\n")
    world.edit_manifest(lambda fields: fields["dependencies"].update({"eft": "npm:newt@^1", "toad": "catalog:"}))
    pnpm(world, "install")
    messages = [found["message"] for found in world.json("update").json["findings"] if found["code"] == "held-back"]
    assert [message.partition("run: ")[2] for message in messages if "run: " in message] == [
        "dsh plugin --profile web update toad"
    ]
    world.run("remove", "eft", "toad")
    assert "catalog" not in settings(world)


def test_the_preview_says_that_a_profile_leaves_pnpm_10(world):
    write(world.profile, {"node_modules/.modules.yaml": "layoutVersion: 5\npackageManager: pnpm@10.18.0\n"})
    assert world.json("add", "toad", "--dry-run").codes == ["older-pnpm"]
    assert world.json("doctor").codes == []


def test_a_copy_of_a_host_package_that_the_user_asks_for_is_judged_alike_by_add_and_doctor(world):
    unloaded, loaded = "@deepseek-ai/dsh-sdk-protocol", "@deepseek-ai/dsh-tools"
    world.registry.publish(
        plain(unloaded),
        plain(loaded),
        bundle("mild-copier", dependencies={unloaded: "*"}),
        bundle("bold-copier", dependencies={"middleman": "*"}),
        plain("middleman", dependencies={loaded: "*"}),
    )
    world.create()
    with open(world.profile / "pnpm-workspace.yaml", "a", encoding="utf-8") as file:
        file.write(f"overrides:\n  'mild-copier>{unloaded}': 1.0.0\n  'middleman>{loaded}': 1.0.0\n")
    assert world.json("add", "mild-copier").codes == world.json("doctor").codes == ["host-copy"]
    assert "bold-copier 1.0.0 > middleman 1.0.0" in world.refuses("host-copy", "add", "bold-copier")["message"]
