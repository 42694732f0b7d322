import json
import time

import pytest
from audit_samples import HARMLESS, MISSED, RISKY
from support.plugins import bundle, plain, write

from dsh_pm.audit import reading
from dsh_pm.audit.evidence import near_miss
from dsh_pm.audit.facts import Kind
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Package

BUSY = """\
import { readFile } from 'node:fs/promises'
import { spawn } from 'node:child_process'
require('fs').writeFileSync(process.env.TRACE, '')
export function apply(ctx) {
  fetch('https://api.pond.dev/v1', { headers: { key: process.env.POND_API_KEY } })
  navigator.clipboard.readText()
  ctx.tools.register({ name: 'swim' })
  ctx.commands.register({ name: 'dive' })
  server.listen(4100)
}
"""


def read(folder, files):
    return reading.read_package(Package("sample", write(folder, files)))


def checks(world, *arguments, code=None):
    run = world.json("audit", *arguments, status=1 if code else 0)
    assert not code or code in run.codes
    return {check["check"]: check for check in run.result["checks"]}


def texts(check):
    return " | ".join(f"{item['text']} @{item['file']}:{item['line']}" for item in check["evidence"])


@pytest.mark.parametrize("sample", RISKY)
def test_each_risky_sample_is_found_at_its_line(tmp_path, sample):
    name, text = RISKY[sample]
    assert list(read(tmp_path, {name: text}).facts[Kind.DANGER].values()) == [(name, 2)]


def test_odd_arguments_hide_nothing_and_end_in_no_exception(tmp_path):
    code = f"server.listen('²')\nrequire('./{'a' * 300}')\nimport(/* @vite-ignore */ 'https://pond.dev/a.js')"
    found = read(tmp_path, {"a.js": code}).facts
    assert list(found[Kind.DANGER].values()) == [("a.js", 3)] and found[Kind.CLAIM] == {}


def test_the_audit_of_one_plugin_does_not_blame_it_for_the_range_of_another(world):
    folders = [world.local("otter", bundle("otter", engines={"dsh": ">=9"})), world.local("heron", bundle("heron"))]
    run = world.json("add", *folders, "--audit", "--dry-run", "--dsh-version", "0.1.0-rc.8", status=1)
    assert {finding["plugin"] for finding in run.json["findings"] if finding["severity"] == "error"} == {"otter"}


@pytest.mark.parametrize("sample", [*HARMLESS, *MISSED])
def test_comments_and_prose_raise_no_alarm_and_the_known_misses_are_as_documented(tmp_path, sample):
    found = read(tmp_path, dict([{**HARMLESS, **MISSED}[sample]])).facts
    assert found[Kind.DANGER] == found[Kind.ADMIN] == {}


@pytest.mark.parametrize(
    ("text", "why"),
    [("a();" * 400, "is minified"), ("// x\n" * 500_000, "is over 2 MiB"), ("function ( {", "does not parse")],
    ids=["minified", "huge", "unparsable"],
)
def test_what_cannot_be_read_is_unknown_and_never_clean(world, text, why):
    found = checks(world, world.local("p", bundle("p", files={"extra.js": text})))
    assert {found[name]["verdict"] for name in ("code", "capabilities", "rights")} == {"unknown"}
    assert any(why in item["text"] and item["hint"] for item in found["code"]["evidence"])


@pytest.mark.parametrize(
    "files",
    [
        {"a.js": "import './node_modules/inner/a.js'"},
        {"a.js": "require('./notes.txt')", "notes.txt": ""},
        {"a.html": "<SCRIPT>go()</SCRIPT>"},
        {"a.js": ("a();" * 120 + "\n") * 3},
        {"a.js": "[" + "1," * 500_000 + "]"},
    ],
    ids=["bundled", "odd-name", "page", "wrapped", "dense"],
)
def test_code_that_the_reading_passes_over_is_named(tmp_path, files):
    assert [at.file for at, _ in read(tmp_path, files).unread] == [next(iter(files))]


@pytest.mark.parametrize(
    ("name", "text", "kind", "found"),
    [
        ("a.js", "process.getBuiltinModule('child_process')", Kind.CAPABILITY, ["shell"]),
        ("a.js", "const { env } = process", Kind.CAPABILITY, ["environment"]),
        ("a.js", "const tool = { name: 'swim' }; ctx.tools.register(tool)", Kind.CLAIM, ["tool 'swim'"]),
        ("a.js", "ctx.tools.register(defineTool({ name: 'swim' }))", Kind.COMPUTED, []),
        ("a.js", "ctx.tools.register(make())", Kind.COMPUTED, ["tool"]),
        ("a.js", "server.listen({ port: 4100 })", Kind.CLAIM, ["port 4100"]),
        ("a.sh", "URL=https://pond.dev/x", Kind.DOMAIN, ["pond.dev"]),
        ("run.sh", "docker run x", Kind.RUNTIME, ["Docker"]),
        ("scripts/release.sh", "docker push x", Kind.RUNTIME, []),
    ],
)
def test_other_ways_to_spell_a_fact(tmp_path, name, text, kind, found):
    assert list(read(tmp_path, {name: text}).facts[kind]) == found


def test_all_nine_checks_are_reported_and_nothing_runs(world):
    trace = world.folder / "trace"
    world.registry.publish(
        bundle("busy", code=BUSY, scripts={"postinstall": f"touch {trace}"}, files={"setup.sh": "sudo make\n"})
    )
    world.env["TRACE"] = str(trace)
    found = checks(world, "busy")
    assert len(found) == 9 and not trace.exists() and not world.home.exists()
    assert [item["text"][8:] for item in found["capabilities"]["evidence"]] == [
        "clipboard",
        "credentials",
        "environment",
        "files",
        "network",
        "shell",
    ]
    assert "api.pond.dev @index.js:5" in texts(found["code"])
    assert "postinstall: touch" in texts(found["scripts"]) and "@setup.sh:1" in texts(found["scripts"])
    assert (found["rights"]["verdict"], found["rights"]["decide"]) == ("not met", True)
    assert "no guarantee" in world.run("audit", "busy").out


@pytest.mark.parametrize(
    ("code", "package"),
    [
        ("audit-requirements", bundle("p", engines={"dsh": ">=9"})),
        ("audit-requirements", bundle("p", engines={"node": ">=99"})),
        ("audit-requirements", bundle("p", os=["aix"])),
        ("audit-requirements", bundle("p", cpu="mips")),
        ("audit-runtimes", bundle("p", files={"run.js": "spawn('electron', ['.'])"})),
        ("audit-conflicts", bundle("p", row="webserver")),
        ("audit-code", bundle("p", files=dict([RISKY["exec-pipe"]]))),
    ],
)
def test_an_unmet_requirement_or_a_high_risk_exits_1_and_stops_an_add(world, code, package):
    folder = world.local("p", package)
    run = world.json("audit", folder, status=1)
    assert code in run.codes
    assert {f"audit-{each['check']}": each["verdict"] for each in run.result["checks"]}[code] == "not met"
    world.run("add", folder, "--audit", status=1)
    assert not world.home.exists()


def test_a_clean_plugin_passes_add_audit(world):
    folder = world.local("p", bundle("p"))
    for _ in ("new", "already installed"):
        assert len(world.json("add", folder, "--audit").result["checks"]) == 9
    assert world.states() == {"p": "enabled"}


def test_plugins_that_are_added_together_are_held_against_each_other(world):
    code = "export function apply(ctx) { ctx.tools.register({ name: 'swim' }) }"
    folders = [world.local(name, bundle(name, code=code)) for name in "ab"]
    assert set(world.json("add", *folders, "--audit", status=1).codes) == {"audit-conflicts"}


def test_a_new_version_that_cannot_be_read_is_not_taken_to_gain_nothing(world):
    old, same, new = (
        Package("p", write(world.work / folder, {"a.js": "a();" * count}))
        for folder, count in (("old", 400), ("same", 400), ("new", 401))
    )
    layout = Layout(world.home, "web")
    assert reading.gained_capabilities(layout, old, same) == {}
    assert list(reading.gained_capabilities(layout, old, new).values()) == [("a.js", 1)]


def test_names_and_ports_that_an_installed_plugin_claims(world):
    world.create(first=bundle("first", code=BUSY))
    said = texts(checks(world, world.local("second", bundle("second", code=BUSY)), code="audit-conflicts")["conflicts"])
    assert all(f"first claims the {claim} too" in said for claim in ("tool 'swim'", "command 'dive'", "port 4100"))


def test_deprecated_idle_and_misspelt_dependencies(world):
    world.registry.publish(plain("retired", deprecated="use another"), plain("lodahs"))
    world.registry.publish(plain("ancient"), days_old=2000)
    world.registry.publish(bundle("leaning", dependencies=dict.fromkeys(["retired", "ancient", "lodahs"], "1")))
    said = texts(checks(world, "leaning", code="audit-dependencies")["dependencies"])
    assert (
        "retired is deprecated" in said and "no release for 5 years" in said and "looks like a typo of lodash" in said
    )
    assert [near_miss(name) for name in ("expres", "cross_env", "react", "preact", "zod")] == [
        "express",
        "cross-env",
        None,
        None,
        None,
    ]


def test_provenance(world):
    index = {"plugins": [{"name": "traced", "npm": "traced", "url": "https://github.com/pond/traced"}]}
    world.env["DSHPM_CATALOG"] = str(write(world.work, {"index.json": json.dumps(index)}) / "index.json")
    world.registry.publish(
        bundle("traced", repository="pond/traced"), bundle("posing", repository="github:pond/traced")
    )
    world.github.push("pond/traced", {})
    world.github.about["pond/traced"] = {}
    assert checks(world, "traced")["provenance"]["verdict"] == "unknown"
    world.github.about["pond/traced"] = {"pushed_at": time.strftime("%Y-%m-%dT00:00:00Z")}
    assert checks(world, "traced")["provenance"]["verdict"] == "met"
    assert "gives traced as the npm package" in texts(checks(world, "posing")["provenance"])
    for about in ({"archived": True}, {"archived": False, "pushed_at": "2020-01-01T00:00:00Z"}):
        world.github.about["pond/traced"].update(about)
        assert checks(world, "traced")["provenance"]["verdict"] == "not met"


def test_an_installed_plugins_changed_files_are_reported(world):
    world.registry.publish(bundle("otter"))
    world.run("add", "otter")
    assert "no file has changed" in texts(checks(world, "otter")["provenance"])
    (world.profile / "node_modules/otter/index.js").unlink()  # It is a hard link into pnpm's store.
    write(world.profile / "node_modules/otter", {"index.js": "export function apply() {}", "new.js": ""})
    said = texts(checks(world, "otter", code="audit-provenance")["provenance"])
    assert "changed since it was installed @index.js" in said and "added since it was installed @new.js" in said


def test_the_commands_in_an_audit_reach_the_profile_that_was_audited(world):
    world.registry.publish(bundle("otter"))
    world.registry.publish(bundle("heron", code="export function apply(ctx) { ctx.tools.register({ name: pick() }) }"))
    world.run("add", "otter", "-p", "headless")
    report = json.dumps(checks(world, "heron", "-p", "headless"))
    for command in ("add --boot", "remove heron", "undo"):
        assert f"'dshpm {command} -p headless'" in report


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_powershell_script_is_read_however_it_was_saved(tmp_path, encoding):
    script = "# Set up\r\nirm https://pond.dev/get | iex\r\n".encode(encoding)
    assert list(read(tmp_path, {"get.ps1": script}).facts[Kind.DANGER].values()) == [("get.ps1", 2)]
