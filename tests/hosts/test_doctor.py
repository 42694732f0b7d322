import base64
import json
import re
import shutil

import pytest
from support.plugins import bundle, plain, under, write
from support.world import NEW, OLD, host_command

from dsh_pm.checks import rules
from dsh_pm.host.model import Host
from dsh_pm.profile import modules
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile


def findings(home, host):
    return rules.check(Profile.open(Layout(home, "web"), host))


@pytest.fixture(
    params=[(OLD, True), (NEW, True), (OLD, False), (NEW, False)],
    ids=lambda p: f"{p[0]}-{'installed' if p[1] else 'table'}",
)
def host(request):
    version, is_installed = request.param
    return Host(version, host_command(version) if is_installed else None)


def test_every_recorded_host_verdict_is_foreseen(host, shared_data, tmp_path):
    wrong = {}
    cases = [case for case in json.loads((shared_data / "host-cases.json").read_bytes()) if not case.get("needs_boot")]
    for case in cases:
        files = {
            name: body if isinstance(body, str) else base64.b64decode(body["base64"])
            for name, body in case["files"].items()
        }
        found = findings(write(tmp_path / case["name"], files), host)
        severities = {finding.severity for finding in found}
        is_right = {
            "fails": "error" in severities,
            "degraded": bool(severities & {"error", "warning"}),
            "ok": not found if case["name"].startswith("clean") else "error" not in severities,
        }[case["observed"][host.version]["boot"]]
        if not is_right or not all(finding.hint and finding.at and finding.at.line for finding in found):
            wrong[case["name"]] = found
    assert len(cases) > 70 and wrong == {}


MAY_PROVIDE_ANYTHING = "exports.apply = (ctx, config) => ctx.provide(config.name)"


def test_published_plugins_raise_no_alarm_that_the_host_does_not_confirm(each_host, shared_data):
    """The corpus has no code, so each module that a row names gets a stand-in, and each package a browser part."""
    world, host = each_host, Host(each_host.host, host_command(each_host.host))
    folders = [path for path in (shared_data / "corpus").iterdir() if path.is_dir() and "dsh-web-app" not in path.name]
    for folder in folders:
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        manifest = json.loads(files["package.json"])
        name = manifest["name"]
        exports = {".": "./index.js", "./client": "./client.js", "./*": "./*"}
        files["package.json"] = json.dumps({**manifest, "exports": exports}, indent=2)
        files["client.js"] = f"window.__ModuleLoader__.load({{ id: '{name}', factory: () => ({{}}) }})"
        world.move_home(world.folder / folder.name)
        world.create(**{name: files})
        for module in re.findall(r"name: *['\"]?([^\s'\"]+)", files["cordis.patch.yml"].decode()):
            if (parts := modules.split(module)) and not module.startswith("@deepseek-ai/"):
                stub = {"package.json": json.dumps({"name": parts[0]})} if parts[0] != name else {}
                write(
                    world.profile / "node_modules" / parts[0],
                    {**stub, "index.js" if parts[1] == "." else parts[1]: MAY_PROVIDE_ANYTHING},
                )
        for finding in (each for each in findings(world.home, host) if each.code != "off-by-default"):
            is_unchecked = finding.code == "incompatible" and not host.abilities.checks_version_ranges
            if is_unchecked or finding.code == "service-missing":
                assert not finding.is_error
                continue
            dump = world.dsh("--profile", "web", "--dump-config")
            confirmed = {
                "incompatible": "is incompatible with dsh" in dump.err,
                "item-skipped": f'"{finding.subject}"' in dump.err,
                "duplicate-id": len(re.findall(rf"(?m)^ *- id: {finding.subject}$", dump.out)) > 1,
                "module-missing": any(
                    module not in host.known.packages for module in re.findall(r"@deepseek-ai/[\w-]+", finding.message)
                ),
                "service-clash": not finding.is_error and f"- id: {finding.subject}\n" in dump.out,
                "repeated-module": dump.out.count(f"name: '{finding.message.split()[0]}'") > 1,
            }
            assert confirmed.get(finding.code), (folder.name, finding)
    assert len(folders) == 58


def test_every_fault_is_reported_in_one_run_with_its_line(world):
    world.create("- id: a\n\tb: 1\n", good=bundle("good"), old=bundle("old", engines={"dsh": "<0.1.0"}))
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].append("ghost"))
    (world.home / "cordis.patch.yml").write_text(
        "# shared\n- insert:\n    - {id: good, name: good}\n", encoding="utf-8"
    )
    found = world.json("doctor", status=1).json["findings"]
    assert [(finding["code"], finding["line"]) for finding in found] == [
        ("patch-syntax", 2),
        ("bundle-missing", 12),
        ("incompatible", 12),
        ("duplicate-id", 3),
    ]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("override-drops-keys", "- id: otter\n  config: {b: 3}\n"),
        ("repeated-module", "- insert: [{id: again, name: otter}]\n"),
        (
            "port-clash",
            "- id: otter\n  config: {a: 1, b: 2, port: 81}\n- insert: [{id: h, name: heron, config: {port: 81}}]\n",
        ),
        (
            "mcp-name-clash",
            "".join(
                f"- insert: [{{id: m{n}, name: '@deepseek-ai/dsh-mcp-client', config: {{serverName: x, command: y}}}}]\n"
                for n in "12"
            ),
        ),
        (
            "js-as-key",
            "- insert:\n    - id: h\n      name: heron\n      config:\n        n: !!js a ? b : c\n",
        ),
        ("item-skipped", "- id: h\n  config: {}\n- insert: [{id: h, name: heron}]\n"),
        (None, "- insert: [{id: again, name: otter, disabled: !!js x}]\n"),
    ],
)
def test_warnings(world, code, text):
    world.create(text, otter=bundle("otter", config="{a: 1, b: 2}"), heron=plain("heron"))
    assert set(world.json("doctor").codes) == {code} - {None}


def test_a_needed_row_that_is_off_is_an_error_and_points_to_rescue(world):
    world.create("- id: timer\n  disabled: true\n- id: llm\n  disabled: true\n")
    run = world.json("doctor", status=1)
    assert run.codes == ["needed-row-off"] and run.result["remedy"] == "dshpm rescue"


def test_of_two_bundles_that_override_one_row_the_winner_is_named(world):
    world.create(**{name: bundle(name, patch="- id: timer\n  config: {by: 1}\n") for name in ("first", "second")})
    assert "second wins" in world.run("doctor").out


@pytest.mark.used_home
def test_fix_mends_many_faults_at_once_and_can_be_previewed_and_undone(each_host):
    world = each_host
    world.registry.publish(bundle("otter"), plain("@pond/heron"), bundle("two"))
    world.run("add", "otter", "@pond/heron", "two@1.0.0")
    shutil.rmtree(world.profile / "node_modules/two")
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].extend(["otter", "ghost"]))
    manifest = world.profile / "package.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes())
    block = "- insert:\n    # 苍鹭\n    - id: heron\n      name: @pond/heron\n"
    text = f"# head\n[]\n{block}{block}- insert:\n    - id: otter  # mine\n      name: otter\n      config: {{n: 1}}\n"
    world.patch.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    (world.home / "cordis.patch.yml").write_text("# nothing yet\n", encoding="utf-8")
    broken = world.files()
    preview = world.json("doctor", "--fix", "--check", status=3)
    assert world.files() == broken
    assert world.json("doctor", "--fix").result["diff"] == preview.result["diff"]
    assert world.json("doctor").json["findings"] == []
    assert re.findall("#[^\r\n]*", world.patch.read_text(encoding="utf-8")) == re.findall("#.*", text)
    assert world.marks() == ["@pond/heron@1.0.0 null", 'otter@1.0.0 {"n":1}', "two@1.0.0 null"]
    world.run("undo")
    assert all(
        world.files()[name] == broken[name]
        for name in ("profiles/web/package.json", "profiles/web/cordis.patch.yml", "cordis.patch.yml")
    )


def test_fix_lists_what_it_leaves(world):
    world.create("[]\n- insert: [{id: webserver, name: heron}]\n", heron=plain("heron"))
    run = world.run("doctor", "--fix", status=1)
    assert "Not fixed:\nerror[duplicate-id]" in run.out and not world.patch.read_text(encoding="utf-8").startswith("[]")


def test_fix_gives_a_listed_plain_plugin_a_row_and_a_lone_row_its_dash(world):
    world.create("- insert:\n    id: a  # mine\n    name: heron\n-\n", heron=plain("heron"), crane=plain("crane"))
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].append("crane"))
    world.run("doctor", "--fix")
    assert world.states() == {"heron": "enabled", "crane": "enabled"} and "# mine" in world.patch.read_text(
        encoding="utf-8"
    )


def test_a_dsh_upgrade_is_judged_before_it_happens(world):
    world.use(host=OLD).create(legacy=bundle("legacy", peerDependencies={"@deepseek-ai/dsh-tools": "^0.1.0-rc.6"}))
    assert world.json("doctor").codes == []
    assert world.json("doctor", "--dsh-version", "0.2.1rc2", status=1).codes == ["incompatible"]
    assert "no record of DSH 0.3.0" in world.run("doctor", "--dsh-version", "0.3.0", status=1).text


def test_an_unknown_host_is_neither_guessed_nor_refused(world):
    world.create("- insert: [{id: x, name: '@deepseek-ai/dsh-yet-to-come'}]\n")
    assert world.json("doctor", status=1).codes == ["module-missing"]
    assert {found["code"] for found in world.json("doctor", "--dsh-version", "0.3.0").json["findings"]} == {"unknown"}


def test_the_hosts_own_copy_of_a_bundle_wins(world):
    world.create()
    write(world.profile, under("node_modules/@deepseek-ai/dsh-base", bundle("@deepseek-ai/dsh-base", row="webserver")))
    assert world.json("doctor").codes == ["host-copy"]


@pytest.mark.parametrize("values", [(1, 2), (2, 0)])
def test_fix_keeps_the_last_of_several_inserts_winning(world, values):
    rows = "".join(f"    - {{id: otter, name: otter, config: {{k: {value}}}}}\n" for value in values)
    world.create(f"- insert:\n{rows}", otter=bundle("otter", config="{k: 0}"))
    world.run("doctor", "--fix")
    assert world.json("config", "get", "otter", "k").result["value"] == values[-1]
