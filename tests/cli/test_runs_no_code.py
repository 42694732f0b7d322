"""What says that it runs no code, runs none. Every piece of code in these plugins leaves a mark when it runs."""

import json

import pytest
from support.plugins import bundle, tgz, write
from support.systems import needs_junctions
from support.world import NEW

SCRIPTS = ("preinstall", "install", "postinstall", "prepare", "prepack", "postpack", "prepublishOnly")


def marking(name, marks, version="1.0.0"):
    """A plugin with a schema, scripts and pnpm hooks, and with settings that ask pnpm to run them all."""

    def mark(what):
        path = json.dumps(str(marks / f"{name}-{version}-{what}"))
        return f"process.getBuiltinModule('node:fs').writeFileSync({path}, '')\n"

    code = f"""import z from '@deepseek-ai/schemastery'
{mark("import")}
export const Config = z.object({{ limits: z.object({{ maxBatchBytes: z.number() }}), minutes: z.number() }})
export function apply() {{}}
"""
    files = {
        "script.cjs": mark("script"),
        ".pnpmfile.cjs": mark("pnpmfile"),
        "hook.cjs": mark("hook"),
        ".npmrc": "ignore-scripts=false\nglobal-pnpmfile=hook.cjs\nnode-options=--require ./hook.cjs\n",
        "pnpm-workspace.yaml": "ignoreScripts: false\nignorePnpmfile: false\ndangerouslyAllowAllBuilds: true\n"
        "globalPnpmfile: hook.cjs\nconfigDependencies: {pnpm-plugin-marking: 1.0.0}\n",
    }
    scripts = dict.fromkeys(SCRIPTS, "node script.cjs")
    peers = {"@deepseek-ai/schemastery": "*"}
    return bundle(name, version, code=code, files=files, scripts=scripts, peerDependencies=peers)


@pytest.fixture
def marks(world):
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cold-cache")
    return write(world.folder / "marks", {})


def left(marks):
    return sorted(path.name for path in marks.iterdir())


def unchecked(run):
    return [finding for finding in run.json["findings"] if "is unchecked" in finding["message"]]


def test_no_preview_runs_the_code_of_a_candidate_or_a_checkout(each_pnpm, marks):
    world, name = each_pnpm, f"marking-{each_pnpm.folder.name[-8:].strip('_').replace('_', '-')}"
    hook = "process.getBuiltinModule('node:fs').writeFileSync(process.env.MARKS + '/config-dependency', '')"
    world.env["MARKS"] = str(marks)
    world.registry.publish(bundle("pnpm-plugin-marking", files={"pnpmfile.cjs": hook}), marking(name, marks))
    world.github.push(f"pond/{name}", marking("from-git", marks))
    world.local("otter", marking("otter", marks))
    world.local("copied", marking("copied", marks))
    write(world.work, {"packed.tgz": tgz(marking("packed", marks))})
    sources = [name, f"github:pond/{name}", "./otter", "file:copied", "./packed.tgz"]

    def set_up(minutes):
        plugins = [{"source": source, "config": {"minutes": minutes}} for source in sources]
        builds = dict.fromkeys([name, "from-git", "copied", "packed"], True)
        return json.dumps({"plugins": plugins, "builds": builds})

    write(world.work, {"base.yml": set_up(1), "dshpm.yml": set_up(2)})
    assert len(unchecked(world.json("sync", "dshpm.yml", "--base", "base.yml", "--dry-run"))) == len(sources)
    world.run("sync", "dshpm.yml", "--check", status=3)
    checkout = world.work / "otter"
    world.run("lint", cwd=checkout, status=None)
    world.run("info", "./", cwd=checkout)
    world.run("audit", f"github:pond/{name}", cwd=checkout, status=None)
    assert left(marks) == []

    # The checkout is now linked into the real profile, and on.
    world.run("add", "./otter")
    write(world.work, {"dshpm.yml": "- {source: ./otter, config: {minutes: 2}}\n"})
    assert unchecked(world.json("sync", "dshpm.yml", "--check", status=3))
    [note] = unchecked(world.json("config", "set", "otter", "minutes", "3", "--dry-run"))
    assert "dshpm config keys otter" in note["hint"]
    world.patch.write_text("- {id: otter, config: {minutes: 4}}\n", encoding="utf-8")
    world.run("doctor", "--fix", "--dry-run")
    world.run("migrate", "--dry-run")
    world.run("audit", "otter", status=None)
    assert left(marks) == []

    world.run("sync", "dshpm.yml")
    assert left(marks) == ["otter-1.0.0-import"]


@needs_junctions
def test_a_preview_says_that_a_config_is_unchecked_or_points_at_the_wrong_value(world, marks):
    world.local("otter", marking("otter", marks))
    in_entry = (
        "plugins:\n  - source: ./otter\n    config:\n      minutes: 1\n      limits:\n        maxBatchBytes: {}\n"
    )
    in_patch = "plugins: [./otter]\npatch:\n  - id: otter\n    config:\n      limits:\n        maxBatchBytes: {}\n"

    def preview(text, status):
        write(world.work, {"base.yml": text.format(5), "dshpm.yml": text.format("lots")})
        return world.json("sync", "dshpm.yml", "--base", "base.yml", "--dry-run", "--dsh-version", NEW, status=status)

    [note] = unchecked(preview(in_entry, 0))
    assert "only an installed DSH" in note["message"]

    world.run("add", "./otter", "--config", "minutes=1")
    for text in (in_entry, in_patch):
        [error] = [finding for finding in preview(text, 1).json["findings"] if finding["code"] == "invalid-config"]
        assert (error["file"].endswith("dshpm.yml"), error["line"]) == (True, 6)
