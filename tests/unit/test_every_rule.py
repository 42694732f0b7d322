"""The smallest profile that each rule speaks about, with the code, the severity and the line that it must give."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from support.plugins import bundle, plain, preset, under
from support.profiles import APPLY, WEB, open_profile, write_profile
from support.systems import needs_symlinks

from dsh_pm.changes import install
from dsh_pm.checks import rules
from dsh_pm.checks.config import home_files, report
from dsh_pm.checks.config.rows import gather_schemas
from dsh_pm.host.model import Host
from dsh_pm.profile import patch as patch_file
from dsh_pm.profile.package import Install

OLD, NEW = "0.1.0-rc.8", "0.2.1-rc.2"
LATER = "0.2.3"
EXPERIMENTAL = "@deepseek-ai/dsh-experimental"
RULES = [*rules.RULES, *home_files.RULES, *report.RULES]
CASES = []


def case(rule, finding, patch="[]\n", files=None, dsh=NEW, **packages):
    CASES.append(pytest.param(rule, finding, packages, patch, files, dsh, id=f"{rule}-{finding.split()[1]}"))


def manifest(*bundles, own=WEB, **dependencies):
    return {
        "package.json": json.dumps({"dependencies": dependencies, "dsh": {"profile": {"bundles": [*own, *bundles]}}})
    }


def insert(*rows):
    return "".join(f"- insert: [{row}]\n" for row in rows)


def server(row):
    return f"{{id: {row}, name: '@deepseek-ai/dsh-mcp-client', config: {{serverName: x, command: y}}}}"


def folder(**options):
    return under("../../.agent-presets/brief", preset(**options))


def for_platforms(platforms):
    return bundle("otter", dsh={"bundle": {"patch": "./cordis.patch.yml", "platforms": platforms}})


OTTER, HERON = bundle("otter", config="{a: 1, b: 2}"), plain("heron")
RIVAL = "- id: otter\n  config: {a: 3}\n"

case("rows_without_id", "warning row-without-id cordis.patch.yml:1", insert("{name: heron}"), heron=HERON)
case("stray_fields", "warning stray-field cordis.patch.yml:3", "- id: timer\n  config:\n  minutes: 5\n")
case("stray_fields", "warning stray-field cordis.patch.yml:1", insert("{id: a, name: heron, disable: 1}"), heron=HERON)
case("manifest", "error manifest-bom package.json:1", files={"package.json": "\ufeff" + manifest()["package.json"]})
case("manifest", "error manifest-invalid package.json:2", files={"package.json": "{\n,}"})
case("patch_files", "error patch-utf16 cordis.patch.yml:1", "[]\n".encode("utf-16"))
case("patch_files", "error patch-empty cordis.patch.yml:1", "# Nothing.\n")
case("patch_files", "error patch-shape cordis.patch.yml:2", "# Mine.\n- just text\n")
case("patch_files", "error patch-syntax cordis.patch.yml:2", "- id: a\n\tb: 1\n")
case("patch_files", "warning patch-encoding cordis.patch.yml:2", "[]\n# 我的\n".encode("gbk"))
case("exemptions", "warning exemption-invalid compatibility.json:1", files={"compatibility.json": '{"a@1": ["*"]}'})
case("side_files", "warning workspace-invalid pnpm-workspace.yaml:2", files={"pnpm-workspace.yaml": "a: 1\n\tb: 2\n"})
case(
    "damaged_receipts",
    "warning damaged-record receipts.json:1",
    files={"../../.dshpm/profiles/web/receipts.json": "{"},
)
case("misleading_text", "warning escaped-path cordis.patch.yml:2", '- id: timer\n  config: {a: "C:\\temp\\new"}\n')
case("misleading_text", "warning merge-key cordis.patch.yml:2", "- id: timer\n  config: {<<: {a: 1}}\n")
case("switches", "warning disabled-as-text cordis.patch.yml:2", "- id: otter\n  disabled: no\n", otter=OTTER)
case("listed_bundles", "error bundle-missing package.json:1", files=manifest("ghost"))
case("listed_bundles", "error not-a-bundle package.json:1", files=manifest("heron"), heron=HERON)
case("listed_bundles", "warning bundle-retired package.json:1", files=manifest(f"{EXPERIMENTAL}-schedule-bundle"))
case(
    "listed_bundles",
    "warning bundle-retired package.json:1",
    files=manifest(f"{EXPERIMENTAL}-agent-team-profile"),
    dsh=LATER,
)
case("other_platforms", "warning other-platform package.json:9", dsh=LATER, otter=for_platforms(["aix"]))
case("listed_bundles", "error bundle-invalid package.json:9", dsh=LATER, otter=for_platforms(["windows"]))
case("listed_bundles", "error bundle-invalid package.json:11", otter=bundle("otter", engines=["node >= 8"]))
case("listed_bundles", "error bundle-invalid package.json:12", otter=bundle("otter", peerDependencies={"fish": 1}))
for line in ("disabled: no", "disabled: 0", "group: 1", "inject: tools", "isolate: {tools: false}"):
    case("rejected_rows", "error row-rejected cordis.patch.yml:2", f"- id: otter\n  {line}\n", dsh=LATER, otter=OTTER)
case("rejected_rows", "error row-rejected cordis.patch.yml:1", insert("{name: 'cordis:group', group: true}"), dsh=LATER)
case("tool_modes", "error row-rejected cordis.patch.yml:2", "- id: tools\n  config: {mode: ptc}\n", dsh=LATER)
case(
    "numbers_read_as_text", "warning number-as-text cordis.patch.yml:2", "- id: timer\n  config: {a: 0b1}\n", dsh=LATER
)
case(
    "root_readers",
    "warning reads-ctx-root a.mjs:2",
    insert("{id: a, name: ./a.mjs}"),
    {"a.mjs": "export const apply = (ctx) =>\n  ctx.root.on('x', () => {})\n"},
    LATER,
)
case("repeated_bundles", "error bundle-repeated package.json:1", files=manifest("otter", "otter"), dsh=OLD, otter=OTTER)
case("unlisted_bundles", "info bundle-unlisted package.json:1", files=manifest(otter="1.0.0"), otter=OTTER)
case("missing_packages", "warning package-missing package.json:1", files=manifest(ghost="1.0.0"))
case("version_ranges", "error incompatible package.json:12", otter=bundle("otter", engines={"dsh": "<0.1.0"}))
case("host_copies", "error host-copy package.json:1", **{"@deepseek-ai/dsh-tools": plain("@deepseek-ai/dsh-tools")})
case(
    "linked_dependencies",
    "warning link-dependency package.json:7",
    files=manifest(heron="link:../heron"),
    heron=plain("heron", dependencies={"fish": "1"}),
)
case("missing_sources", "warning source-missing package.json:1", files=manifest(heron="file:gone.tgz"), heron=HERON)
case("peer_setting", "warning pnpm-setting pnpm-workspace.yaml", files={"pnpm-workspace.yaml": "nodeLinker: hoisted\n"})
case("duplicate_ids", "error duplicate-id cordis.patch.yml:1", insert("{id: storage, name: heron}"), heron=HERON)
case(
    "empty_ids",
    "warning duplicate-id cordis.patch.yml:2",
    insert("{id: '', name: heron}", "{id: '', name: crane}"),
    heron=HERON,
    crane=plain("crane"),
)
case("nameless_rows", "error row-without-name cordis.patch.yml:1", insert("{id: nobody}"))
case("repeated_modules", "warning repeated-module cordis.patch.yml:1", insert("{id: again, name: otter}"), otter=OTTER)
case(
    "shared_ports",
    "warning port-clash cordis.patch.yml:1",
    insert("{id: heron, name: heron, config: {port: 81}}"),
    otter=bundle("otter", config="{port: 81}"),
    heron=HERON,
)
case("needed_bundles", "error bundle-needed package.json:1", files=manifest(own=WEB[1:]))
case("needed_rows", "error needed-row-off cordis.patch.yml:2", "- id: llm\n  disabled: true\n")
case("skipped_items", "warning item-skipped cordis.patch.yml:1", "- id: nobody\n  disabled: true\n")
case("replaced_configs", "warning override-drops-keys cordis.patch.yml:2", RIVAL, otter=OTTER)
case(
    "replaced_configs",
    "warning override-conflict cordis.patch.yml:1",
    otter=OTTER,
    first=bundle("first", patch=RIVAL),
    second=bundle("second", patch=RIVAL),
)
case(
    "off_by_default",
    "info off-by-default cordis.patch.yml:1",
    otter=bundle("otter", patch=insert("{id: otter, name: otter, disabled: true}")),
)
case("row_modules", "error module-missing index.js:1", otter=bundle("otter", code=f"import 'fish'\n{APPLY}"))
case("row_modules", "error module-format index.js:1", otter=bundle("otter", code=APPLY, type="commonjs"))
case(
    "plugin_services",
    "error service-missing index.js:1",
    otter=bundle("otter", code=f"export const inject = ['pond']\n{APPLY}"),
)
case(
    "browser_parts",
    "error client-invalid package.json:10",
    otter=bundle("otter", dsh={"bundle": {"patch": "./cordis.patch.yml"}, "client": {"platform": "web"}}),
)
case(
    "preset_rows",
    "error preset-form cordis.patch.yml:1",
    insert("{id: p, name: '@deepseek-ai/dsh-agent-preset', config: {id: p, plugins: []}}"),
    dsh=OLD,
)
case("presets", "warning preset-persona agent.cordis.yml:5", files=folder(key="prefix"), dsh=OLD)
case("config_values", "error invalid-config cordis.patch.yml:2", "- id: webserver\n  config: {port: eighty}\n")
case("mcp_server_names", "error mcp-name-clash cordis.patch.yml:2", insert(server("a"), server("b")), dsh=OLD)
case(
    "home_file_faults",
    "error settings-invalid settings.yaml:2",
    files={"../../settings.yaml": "a: 1\n\tb: 2\n"},
    dsh=OLD,
)
case("env_file", "error env-refused .env:2", files={"../../.env": "KEY=1\nDEEPSEEK_BASE_URL=http://localhost\n"})
case(
    "default_preset",
    "error preset-default settings.yaml:2",
    files={"../../settings.yaml": "agent-presets:\n  default: gone\n"},
    dsh=OLD,
)


def rule_named(name):
    return next(rule for rule in RULES if rule.__name__ == name)


def said(name, profile):
    """What the whole check says, as far as it comes from that rule."""
    facts = {"profile": profile, "code": rules.read_code(profile), "schemas": gather_schemas(profile)}
    own = list(rules.run([rule_named(name)], **facts))
    places = ((each, each.at and each.at._replace(file=Path(each.at.file).name)) for each in rules.check(profile))
    return [f"{each.severity} {each.code} {at}" for each, at in places if each in own]


@pytest.mark.parametrize(("rule", "finding", "packages", "patch", "files", "dsh"), CASES)
def test_a_rule_reports_its_fault(tmp_path, rule, finding, packages, patch, files, dsh):
    assert finding in said(rule, open_profile(write_profile(tmp_path, packages, patch, files), dsh))


def test_what_only_a_later_dsh_rejects_passes_on_an_earlier_one(tmp_path):
    patch = "- id: tools\n  config: {mode: ptc, maxParallelSubCalls: 0b11}\n" + insert(
        "{id: a, name: ./a.mjs, disabled: 0}", "{id: b, name: 'cordis:group', group: true}"
    )
    files = {"a.mjs": "export const apply = (ctx) => ctx.root\n"}
    write_profile(tmp_path, {"otter": for_platforms(["aix"])}, patch, files)
    earlier = open_profile(tmp_path, NEW)
    assert rules.check(earlier) == () and rules.states(earlier)["otter"] == "enabled"
    later = open_profile(tmp_path, LATER)
    assert later.tree.row("otter") is None and rules.states(later)["otter"] == "incompatible"


def test_only_a_dsh_that_checks_ranges_skips_a_bundle_for_their_shape(tmp_path):
    write_profile(tmp_path, {"otter": bundle("otter", engines=["node >= 8"])})
    assert rules.check(open_profile(tmp_path, OLD)) == ()
    assert open_profile(tmp_path, NEW).tree.row("otter") is None


@pytest.mark.parametrize(("start", "others"), [("\ufeff", []), ("", ["0.2.x"]), ("", ["v0.2.0"])])
def test_an_exemption_that_dsh_ignores_exempts_nothing_until_it_is_written_again(tmp_path, start, others):
    files = {"compatibility.json": start + json.dumps({"otter@1.0.0": [*others, NEW]})}
    profile = open_profile(write_profile(tmp_path, {"otter": bundle("otter", engines={"dsh": "<0.1.0"})}, files=files))
    assert [finding.code for finding in rules.check(profile)] == ["incompatible", "exemption-invalid"]
    accepted = install.accept_range(profile, "otter")
    assert rules.check(accepted) == () and accepted.exemptions.fields == {"otter@1.0.0": [NEW]}


@pytest.mark.parametrize("name", ["./lib", "./a\0b", "./" + "x" * 300, "file://[x"], ids=range(4))
def test_a_row_whose_name_can_be_no_file_gets_a_finding(tmp_path, name):
    row = json.dumps({"id": "a", "name": name, "config": {"b": 1}})
    holder = "{id: p, name: '@deepseek-ai/dsh-agent-preset', config: {id: p, plugins: []}}"
    files = under("../../.agent-presets/p", {"agent.cordis.yml": f"- {row}\n", "lib/index.js": APPLY})
    profile = open_profile(write_profile(tmp_path, {}, insert(row, holder), files))
    assert [finding.code for finding in rules.check(profile)] == ["module-missing", "preset-stale"]


def test_a_profile_written_for_a_later_dsh_passes_there(tmp_path):
    patch = insert(
        "{id: a, name: ./a.mjs, disabled: !!js 'false', inject: [tools], isolate: {x: true, y: z}, config: {a: '0b1'}}",
        "{id: b, name: 'cordis:group', group: true, config: []}",
    )
    files = {"a.mjs": "export const apply = (ctx) => ctx[Symbol.for('cordis.root')] ?? ctx.root\n"}
    write_profile(tmp_path, {"otter": for_platforms(["linux", "darwin", "win32"])}, patch, files)
    profile = open_profile(tmp_path, LATER)
    assert [finding.code for finding in rules.check(profile) if finding.code != "unknown"] == []
    assert profile.tree.row("otter").is_on


def test_a_group_keeps_a_list_when_its_last_row_is_taken_out(tmp_path):
    text = "- insert:\n  - name: cordis:group\n    group: true\n    config:\n    - id: a\n      name: a\n"
    profile = open_profile(write_profile(tmp_path, {}, text), LATER)
    path = profile.tree.row("a").origin.path
    for take_out in (partial(patch_file.take_out, path=path), partial(patch_file.take_out_all, paths=[path])):
        assert said("rejected_rows", profile.edit(profile.layout.patch, take_out)) == []


@needs_symlinks
def test_broken_links(tmp_path):
    write_profile(tmp_path, {})
    (tmp_path / "cordis.patch.yml").symlink_to(tmp_path / "gone.yml")
    assert said("broken_links", open_profile(tmp_path)) == ["warning broken-link cordis.patch.yml"]


def test_unknown_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(Host, "unknown_parts", {"services": "it hung"})
    assert said("unknown_parts", open_profile(write_profile(tmp_path, {}))) == ["warning unknown None"]


def test_broken_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(Host, "broken_modules", {"@deepseek-ai/dsh-tools": "fish"})
    profile = open_profile(write_profile(tmp_path, {}), OLD)
    assert said("broken_rows", profile) == ["error host-row-broken dsh-base (in-box)"]


def changing(profile):
    return replace(profile, installs={"gone": None})


def test_older_pnpm(tmp_path):
    files = {"node_modules/.modules.yaml": "packageManager: pnpm@10.0.0\n"}
    profile = changing(open_profile(write_profile(tmp_path, {}, files=files)))
    assert said("older_pnpm", profile) == ["warning older-pnpm None"]


def test_missing_folders(tmp_path):
    profile = open_profile(write_profile(tmp_path, {"heron": HERON}, files=manifest(heron="file:../gone", new="1")))
    assert said("missing_folders", profile.with_installs({"new": Install(None, "1.0.0")})) == [
        "error other-dependency None"
    ]


def test_no_rule_lacks_a_case():
    named = {each.values[0] for each in CASES} | {name.removeprefix("test_") for name in globals()}
    assert [rule.__name__ for rule in RULES if rule.__name__ not in named] == []
