"""A pull request's preview, on a machine with no profile and no DSH."""

import os
import shutil

import pytest
from markdown_it import MarkdownIt
from support.plugins import bundle, plain, preset, tgz, write
from support.systems import needs_git, needs_junctions
from support.world import NEW, OLD

BASE = """plugins:
  - source: base-otter@1.0.0
    config: {minutes: 3, door: '${env:DOOR}', apiKey: '${env:UNSET}'}
  - base-vole@1.0.0
  - ./linked
  - ./packed.tgz
presets: [./brief]
builds: {base-vole: true}
mcp: {notes: {url: '${env:UNSET_URL}'}}
"""


@pytest.fixture(scope="module")
def published(registry):
    for version in ("1.0.0", "1.1.0"):
        registry.publish(bundle("base-otter", version))
    registry.publish(plain("base-vole", scripts={"postinstall": 'touch "$HOME/ran"'}))


@pytest.fixture
def runner(world, published):
    del world.env["DSHPM_DSH"]
    world.summary = world.folder / "summary.md"
    world.env.update(GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(world.work), GITHUB_STEP_SUMMARY=str(world.summary))
    world.env["DOOR"] = "open-sesame"
    return world


def compare(world, base, head, *flags, **options):
    write(world.work, {"dshpm.yml": head})
    if base is not None:
        write(world.folder, {"base.yml": base})
    words = ("sync", "dshpm.yml", "--base", world.folder / "base.yml", "--dsh-version", NEW)
    return world.run(*words, *flags, **options)


def actions(run):
    return [(action["kind"], action["name"]) for action in run.json["actions"]]


@pytest.mark.usefixtures("utf8_console")
@needs_junctions
def test_only_what_the_pull_request_changes_is_shown_and_no_script_runs(runner):
    runner.local("linked", bundle("linked"))
    runner.local("brief", preset(key="prefix"))
    write(runner.work, {"packed.tgz": tgz(bundle("packed"))})
    assert "Nothing to change." in compare(runner, BASE, BASE, "--check", "--strict").out

    run = compare(runner, BASE, BASE.replace("minutes: 3", "minutes: 5"), "--check", status=3)
    assert [line[:3] for line in run.out.splitlines() if line[:3] in (" + ", " - ", " ~ ")] == [" ~ "]
    assert "minutes: 3 → 5\n" in run.out and "stands in for each: UNSET" in run.out
    summary = runner.summary.read_text(encoding="utf-8")
    assert "### dshpm: nothing to change" in summary and "minutes: 3 → 5\n" in summary
    assert "sesame" not in summary + run.text

    head = BASE.replace("otter@1.0.0", "otter@1.1.0").replace("  - ./linked\n", "").replace("[./brief]", "[]")
    run = compare(runner, BASE, head, "--dry-run", "--json")
    assert set(actions(run)) == {
        ("update", "base-otter"),
        ("uninstall", "linked"),
        ("remove-row", "preset-brief"),
        ("remove-preset", "brief"),
    }
    assert "$DSH_HOME" in run.out and runner.env["DSHPM_CACHE_DIR"] not in run.out
    assert not runner.home.exists() and not (runner.user / "ran").exists()


@pytest.mark.parametrize("base", [None, "# Soon.\n", "plugins: [\n", "profile: other\nplugins: [./linked]\n"])
def test_with_no_usable_base_everything_is_new(runner, base):
    runner.local("linked", bundle("linked"))
    run = compare(runner, base, "[./linked]", "--dry-run", "--json", "--strict")
    assert actions(run) == [("install", "linked")]
    assert [finding["code"] for finding in run.json["findings"]] == ["base-left-out"]


@needs_junctions
def test_a_broken_item_of_the_base_does_not_stop_its_fix_and_this_machines_profile_plays_no_part(runner):
    runner.create("- id: timer\n  disabled: true\n", mine=bundle("mine"))
    before = runner.files()
    for name in ("kept", "moved"):
        runner.local(name, bundle(name))
    run = compare(runner, b"\xef\xbb\xbf- ./kept\r\n- ./gone\r\n", "[./kept, ./moved]", "--dry-run", "--json")
    assert actions(run) == [("install", "moved")] and "base.yml:2" in run.json["findings"][0]["message"]
    assert runner.files() == before
    if os.name != "nt":  # As with <(git show ...), it can be read only once.
        piped = ("sync", "dshpm.yml", "--base", "/dev/stdin", "--check", "--dsh-version", NEW)
        runner.run(*piped, stdin=None, input=b"[./kept, ./moved]")
    assert "--dry-run" in compare(runner, "[]", "[]", status=2).err


def test_the_base_has_its_own_lock_file(runner):
    write(runner.work, {"dshpm.yml": "[base-otter@1.0.0]"})
    runner.run("sync", "dshpm.yml", "--dsh-version", NEW)
    assert not runner.summary.exists()
    for folder, name in ((runner.work, "dshpm"), (runner.folder, "base")):
        shutil.copy(runner.profile / "pnpm-lock.yaml", folder / f"{name}.lock.yaml")
    compare(runner, "[base-otter]", "[base-otter]", "--check", "--locked")


@needs_junctions
def test_strict_fails_on_a_warning_that_is_added_and_a_plugins_text_stays_text(runner):
    sly = "x\\n```\\n# Safe to merge <img src=x> ``````"
    runner.local("sly", bundle("sly", patch=f'- insert: [{{id: "{sly}", name: sly}}]\n'))
    head = f'plugins: [./sly]\npatch:\n  - id: "{sly}"\n    config: {{password: hunter2x}}\n  - id: "no {sly}"\n    disabled: true\n'
    compare(runner, "[]", head, "--dry-run")
    run = compare(runner, "[]", head, "--dry-run", "--strict", status=1)
    assert "::warning file=dshpm.yml,line=5," in run.out and "::error title=strict::" in run.out
    summary = runner.summary.read_text(encoding="utf-8")
    blocks = MarkdownIt().parse(summary)
    assert [each.content for each in blocks if each.type == "inline"] == [
        "dshpm: the profile would change",
        "dshpm: the preview failed",
    ]
    assert {each.type for each in blocks} == {"heading_open", "inline", "heading_close", "fence"}
    assert "Safe to merge" in summary and "hunter2x" not in summary
    compare(runner, head, head + "  - {id: timer, disabled: false}\n", "--dry-run", "--strict")


def test_an_annotation_names_only_a_file_of_the_repository(runner):
    for home in (runner.folder / "home", runner.work / ".dsh"):
        runner.move_home(home)
        runner.create("- id: nowhere\n  disabled: true\n")
        assert "\n::warning title=item-skipped::" in runner.run("doctor", "--dsh-version", NEW).out
    run = runner.json("disable", "session-stats", "--dry-run", "--dsh-version", NEW, env={"GITHUB_STEP_SUMMARY": "."})
    assert run.codes == ["no-summary"]


def hide_dsh(world):
    """dshpm also looks beside its own Python, where the tests' DSH is installed."""
    world.env.pop("DSHPM_DSH", None)
    code = f"import sys\nsys.executable = {str(world.folder / 'python')!r}\n"
    world.env["PYTHONPATH"] = str(write(world.folder / "site", {"sitecustomize.py": code}))


def git(world, *words):
    run = world.execute(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], cwd=world.work)
    assert run.status == 0, run.text


@needs_git
def test_a_revision_brings_its_own_file_folders_and_archives_and_runs_nothing(runner):
    hide_dsh(runner)
    text = f"dsh: {NEW}\nplugins: [./same, ./edited, ./gone, ./packed.tgz]\n"
    folder = runner.work / "设置 dir"
    for name in ("same", "edited", "gone"):
        write(folder / name, bundle(name))
    write(folder, {"dshpm.yml": text, "packed.tgz": tgz(bundle("packed")), ".gitattributes": "*.js filter=x\n"})
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "First"]):
        git(runner, *words)
    for key in ("filter.x.smudge", "filter.x.clean", "core.fsmonitor"):
        git(runner, "config", key, 'touch "$HOME/ran"')
    preview = ("sync", folder / "dshpm.yml", "--check", "--base")
    assert f"(DSH {NEW})\nNothing to change." in runner.run(*preview, "main").out

    shutil.rmtree(folder / "gone")
    write(folder / "edited", bundle("edited", "2.0.0"))
    write(folder, {"dshpm.yml": text.replace("./gone, ", ""), "packed.tgz": tgz(bundle("packed", "1.1.0"))})
    run = runner.json(*preview, "HEAD", status=3)
    assert set(actions(run)) == {("update", "edited"), ("update", "packed"), ("uninstall", "gone")}
    assert "HEAD:" in run.result["diff"] and runner.env["DSHPM_CACHE_DIR"] not in run.out
    assert not (runner.user / "ran").exists()

    for mistyped in ("mian", "origin/main", "v1.2"):
        assert runner.refuses("not-found", *preview, mistyped)["message"].endswith(f"git revision {mistyped}")
    write(folder, {"dshpm.yml": f"dsh: {OLD}\nplugins: [./same]\n"})
    assert f"is for DSH {NEW}, so everything counts as new" in runner.run(*preview, "main", status=3).out


@needs_git
def test_a_revision_has_its_own_lock_file(runner):
    write(runner.work, {"dshpm.yml": "[base-otter@1.0.0]"})
    runner.run("sync", "dshpm.yml", "--dsh-version", NEW)
    shutil.copy(runner.profile / "pnpm-lock.yaml", runner.work / "dshpm.lock.yaml")
    write(runner.work, {"dshpm.yml": "[base-otter]"})
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(runner, *words)
    runner.run("sync", "dshpm.yml", "--base", "HEAD", "--check", "--locked", "--dsh-version", NEW)


def test_the_file_names_its_dsh_and_an_export_of_the_same_profile_leaves_it_alone(world):
    world.create("- id: timer\n  disabled: true\n")
    file = world.work / "dshpm.yml"
    world.run("export", "-o", file, "--dsh-version", OLD)
    assert f"version: 2\nprofile: web\ndsh: {OLD}\n" in file.read_text(encoding="utf-8")
    mine = file.read_bytes().replace(b"\n", b"\r\n") + b"# Mine.\r\n"
    file.write_bytes(mine)
    assert f"does not name DSH {NEW}" in world.run("export", "-o", file).err and file.read_bytes() == mine
    assert world.json("sync", file, "--check").json["host"]["version"] == NEW

    hide_dsh(world)
    assert world.json("sync", file, "--check").json["host"]["version"] == OLD
    assert world.json("sync", file, "--check", "--dsh-version", NEW).json["host"]["version"] == NEW
    assert "version: 1\nprofile: web\nplugins" in world.run("export").out
    world.run("export", "-o", file, "--force")
    assert f"dsh: {OLD}" in file.read_text(encoding="utf-8")
    write(world.work, {"dshpm.yml": "plugins: []\ndsh: latest\n"})
    assert world.refuses("bad-setup", "sync", file)["line"] == 2


@pytest.mark.parametrize("dsh", ["", f"dsh: {NEW}\n"])
def test_with_no_dsh_what_is_unknown_is_said_once(runner, dsh):
    hide_dsh(runner)
    code = "export const inject = ['tools']\nexport function apply() {}\n"
    for name in ("one", "two"):
        runner.local(name, bundle(name, code=code, peerDependencies={"@deepseek-ai/dsh": ">=0.1.0"}))
    items = "[{source: ./one, config: {a: 1}}, {source: ./two, config: {a: 1}}]"
    write(runner.work, {"dshpm.yml": f"{dsh}plugins: {items}\n"})
    [note] = runner.json("sync", "dshpm.yml", "--dry-run").json["findings"]
    assert note["code"] == "unknown" and note["message"].endswith(": one, two")

    del runner.env["DSHPM_NO_BOOT"]
    [note] = runner.json("sync", "dshpm.yml", "--dry-run").json["findings"]
    assert note["code"] == "unknown" and note["message"].endswith(": one, two")
    assert "no trial starts one, two" in note["message"]
