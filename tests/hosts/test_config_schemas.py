"""Config values against the schemas of real hosts and plugins."""

import json
from pathlib import Path

import environment
import pytest
from support.plugins import bundle, preset, under, write
from support.profiles import write_profile
from support.systems import needs_oldest_dsh
from support.world import MID, NEW, OLD, host_command

from dsh_pm.checks.config import rows, values
from dsh_pm.checks.config.schema import Schema, unknown_keys
from dsh_pm.host import scratch_home
from dsh_pm.host.model import Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile

SCHEMA = """z.object({
  minutes: z.number().min(1).default(5).description('How long to wait.'),
  mode: z.union(['inline', 'link']).default('inline'),
  door: z.string().role('secret').pattern(/^k-/),
  files: z.array(z.object({ path: z.string().required() })),
})"""


def timer(name, log, schema=SCHEMA, start=""):
    """A plugin that logs each import of it, with the home that it sees."""
    code = f"""import {{ appendFileSync }} from 'node:fs'
import z from '@deepseek-ai/schemastery'
appendFileSync({json.dumps(str(log))}, '{name} ' + process.env.DSH_HOME + ' ' + process.ppid + '\\n')
{start}
export const Config = {schema}
export function apply() {{}}
"""
    return bundle(name, code=code)


def imports(log):
    return [line.split()[0] for line in log.read_text(encoding="utf-8").splitlines()] if log.exists() else []


def real_host(version):
    return Host(version, host_command(version))


def findings(run, code):
    return [found for found in run.json["findings"] if found["code"] == code]


@pytest.mark.parametrize(("version", "seed"), [(OLD, 1), (NEW, 2)])
def test_the_checker_agrees_with_the_hosts_own_schemastery(version, seed):
    sources = [Path(__file__).with_name("schema_oracle.mjs"), environment.ROOT / "dsh_pm/host/describe_schema.mjs"]
    row = {"id": "oracle", "name": "./schema_oracle.mjs", "config": {"seed": seed, "count": 1500}}
    with scratch_home.scratch_home(real_host(version).command) as home:
        files = {file.name: file.read_text("utf-8") for file in sources}
        folder = home.profile("oracle", (), {**files, "cordis.patch.yml": [{"insert": [row]}]})
        home.run("--profile", "oracle", cwd=folder)
        cases = json.loads((folder / "answer.json").read_bytes())
    rejected = missed = 0
    for case in cases:
        is_decidable = not {"transform", "bitset"} & {node["type"] for node in case["schema"]["nodes"]}
        for value, is_accepted in case["verdicts"]:
            faults = values.faults(Schema(case["schema"]), value)
            assert not (faults and is_accepted), (value, case["schema"])
            rejected += is_decidable and not is_accepted
            missed += is_decidable and not is_accepted and not faults
    assert rejected > 3000 and missed < rejected / 50


@pytest.mark.parametrize("version", [OLD, MID, NEW])
def test_no_in_box_row_has_its_own_config_refused(version, tmp_path):
    host, judged = real_host(version), 0
    for name in host.templates:
        profile = Profile.open(Layout(tmp_path, name), host)
        for each in rows.all_rows(profile):
            if isinstance(schema := rows.schema_of(profile, each), Schema) and each.is_on is not False:
                assert not values.faults(schema, each.config), each.label
                assert not list(unknown_keys([schema], each.config)), each.label
                judged += schema.type != "any"
    assert judged > 60


@pytest.mark.parametrize("version", [OLD, MID, NEW])
def test_doctor_is_right_on_the_recorded_cases_with_a_plugins_schema(world, shared_data, version):
    world.use(host=version)
    wanted = "config-plugin-"
    cases = [c for c in json.loads((shared_data / "code-cases.json").read_bytes()) if c["name"].startswith(wanted)]
    assert len(cases) >= 2
    for case in cases:
        world.move_home(write(world.folder / case["name"], case["files"]))
        run = world.json("doctor", status=None)
        found = {each["severity"] for each in findings(run, "invalid-config")}
        expected = {"fails": {"error"}, "degraded": {"warning"}, "ok": set()}[case["observed"][version]["boot"]]
        assert found == expected, (case["name"], run.text)


@pytest.mark.usefixtures("utf8_console")
def test_a_plugins_keys_are_listed_and_checked_after_one_import(each_host):
    world, log = each_host, each_host.folder / "imports.log"
    world.create(pa=timer("pa", log))
    world.run("doctor")
    dry_run = world.json("config", "set", "pa", "minutes", "0", "--dry-run")
    assert "a dry run does not import" in findings(dry_run, "unknown")[0]["message"]
    assert imports(log) == []
    listed = {key.pop("key"): key for key in world.json("config", "keys", "pa").result["keys"]}
    assert list(listed) == ["minutes", "mode", "door", "files", "files.*.path"]
    assert listed["minutes"] == {
        "type": "number",
        "default": 5,
        "value": None,
        "description": "How long to wait.",
        "required": False,
        "limits": "at least 1",
    }
    assert (
        "a number (at least 1), but is 0"
        in world.refuses("invalid-config", "config", "set", "pa", "minutes", "0")["message"]
    )
    assert "hunter" not in json.dumps(world.refuses("invalid-config", "config", "set", "pa", "door", "hunter"))
    assert "+    door: ***\n" in world.json("config", "set", "pa", "door", "k-hunter", "--dry-run").result["diff"]
    for flags in (["--dry-run"], []):
        text = world.run("config", "set", "pa", "door", "k-hunter", *flags).text
        assert "door: (not set) → ***" in text and "hunter" not in text
    assert (
        "Did you mean 'minutes'?"
        in findings(world.json("config", "set", "pa", "minuts", "7"), "unknown-key")[0]["hint"]
    )
    shown = world.run("show", "pa").out
    assert '"inline" | "link"' in shown and "hunter" not in shown + world.run("config", "get", "pa").out
    assert imports(log) == ["pa"] and str(world.home) not in log.read_text(encoding="utf-8")


def test_doctor_imports_only_what_is_on_and_overridden_and_survives_a_plugin_that_exits(world):
    log = world.folder / "imports.log"
    patch = "".join(f"- {{id: {name}, config: {{minutes: five}}}}\n" for name in ("pa", "exits", "pb", "off"))
    plugins = {name: timer(name, log) for name in ("pa", "pb", "off", "untouched")}
    world.create(
        patch + "- {id: 'off', disabled: true}\n", **plugins, exits=timer("exits", log, start="process.exit(3)")
    )
    for _ in range(2):
        run = world.json("doctor")
        assert [found["plugin"] for found in findings(run, "invalid-config")] == ["pa", "pb"]
        assert any("'exits'" in found["message"] for found in findings(run, "unknown"))
        assert sorted(imports(log)) == ["exits", "pa", "pb"]
    write(world.profile / "node_modules/pa", timer("pa", log, "z.object({ minutes: z.string() })"))
    assert [found["plugin"] for found in findings(world.json("doctor"), "invalid-config")] == ["pb"]


def test_an_import_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "TIME_LIMIT_S", 3)
    stuck = bundle("stuck", code="await new Promise(() => setInterval(() => {}, 1000))\n", description=str(tmp_path))
    write_profile(tmp_path, {"stuck": stuck}, "- {id: stuck, config: {a: 1}}\n")
    profile = Profile.open(Layout(tmp_path, "web"), real_host(NEW))
    (row,) = rows.overridden(profile)
    assert rows.import_schemas(profile, [row])
    assert rows.schema_of(profile, row).reason is rows.IMPORT_FAILED
    assert not rows.import_schemas(profile, [row])


def test_add_checks_the_config_after_the_install_and_a_dry_run_runs_nothing(each_host):
    world, log = each_host, each_host.folder / "imports.log"
    world.create()
    name = f"dsh-timer-{'old' if world.host == OLD else 'new'}"
    source = "file:" + str(world.local(name, timer(name, log)))
    dry = world.json("add", source, "--config", "minutes=five", "--dry-run")
    assert "unchecked" in findings(dry, "unknown")[0]["message"] and imports(log) == []
    assert "--config" in world.refuses("invalid-config", "add", source, "--config", "minutes=five")["hint"]
    added = world.json("add", source, "--config", "minuts=7")
    assert added.codes == ["unknown-key"] and not findings(added, "unknown")


def test_sync_refuses_a_wrong_value(world):
    source = world.local("dsh-synced", timer("dsh-synced", world.folder / "imports.log"))
    world.run("add", f"file:{source}", "--config", "minutes=7")
    world.run("export", "-o", "dshpm.yml")
    setup = world.work / "dshpm.yml"
    setup.write_text(setup.read_text(encoding="utf-8").replace("minutes: 7", "minutes: 0"), encoding="utf-8")
    assert "minutes must be" in world.refuses("invalid-config", "sync", setup)["message"]


def test_a_plugin_that_is_off_is_imported_only_when_it_is_really_switched_on(world):
    log = world.folder / "imports.log"
    world.create("- {id: pa, disabled: true}\n", pa=timer("pa", log))
    assert findings(world.json("config", "keys", "pa"), "unknown")
    assert findings(world.json("config", "set", "pa", "minutes", "five"), "unknown")
    world.run("enable", "pa", "--dry-run")
    assert imports(log) == []
    world.refuses("invalid-config", "enable", "pa")


@needs_oldest_dsh
def test_zod_is_checked_as_far_as_it_describes_itself(world):
    zod = (environment.TOOLS / "older-host/node_modules/zod/index.js").as_uri()
    code = f"import {{ z }} from '{zod}'\nexport const Config = %s\nexport function apply() {{}}\n"
    world.create(
        pz=bundle("pz", code=code % "z.object({ n: z.number().int().optional(), any: z.coerce.number().optional() })"),
        own=bundle("own", code=code % "{ '~standard': { validate: (value) => ({ value }) } }"),
    )
    world.refuses("invalid-config", "config", "set", "pz", "n", "1.5")
    assert world.json("config", "set", "pz", "any", "'7'").codes == []
    assert "cannot describe itself" in findings(world.json("config", "set", "own", "n", "x"), "unknown")[0]["message"]


def test_rows_inside_a_preset_are_checked(each_host):
    world = each_host
    files = preset()
    files["agent.cordis.yml"] += "    complete: maybe\n"
    world.create()
    world.run("preset", "add", world.local("brief", preset()))
    world.refuses("invalid-config", "config", "set", "brief/persona", "complete", "maybe")
    write(world.home, under(".agent-presets/brief", files))
    world.run("doctor", "--fix")
    assert "complete must be true or false" in findings(world.json("doctor"), "preset-config")[0]["message"]


def test_tab_offers_keys_without_starting_anything(world):
    world.create(pa=timer("pa", world.folder / "imports.log"))
    world.run("config", "keys", "pa")
    started = world.folder / "started"
    env = {"DSHPM_DSH": world.script("other-dsh", f'touch "{started}"'), "_DSHPM_COMPLETE": "complete_bash"}

    def tab(line):
        words = {"COMP_WORDS": f"dshpm {line}", "COMP_CWORD": str(len(line.split(" ")))}
        return world.execute([environment.BIN / "dshpm"], {**env, **words}).out.split()

    assert tab("config set pa m") == ["minutes", "mode"]
    assert "port" in tab("config get webserver p")
    assert tab("config keys webs") == ["webserver"]
    assert not started.exists()
