"""The rules that hold a plugin's code against the host and the other plugins, judged from the hosts' tables."""

import json

import pytest
from support.code_samples import FAULTY, FINE, dependency, importing
from support.plugins import bundle, plain, write
from support.profiles import APPLY, check, open_profile, write_profile

from dsh_pm.checks import loading
from dsh_pm.checks.code import store
from dsh_pm.checks.code.store import Verdict
from dsh_pm.profile.package import Package

OLD, MID, NEW = "0.1.0-rc.8", "0.1.5-rc.1", "0.2.1-rc.2"
WAITS = "export const inject = ['pond']\n" + APPLY
PROVIDES = "export function apply(ctx) { ctx.provide('pond', {}) }\n"
SUPER = "constructor(ctx) { super(ctx) } }"
ESBUILD = """var all = {};
__export(all, { apply: () => apply, inject: () => inject });
module.exports = __toCommonJS(all);
var inject = ["pond"];
function apply() {}
"""
SERVICE = "import { Service } from '@deepseek-ai/cordis'\n"


@pytest.fixture(autouse=True)
def no_node(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.fixture
def judge(tmp_path):
    def run(version=NEW, patch="[]\n", files=None, **codes):
        packages = {name: bundle(name, code=code) if isinstance(code, str) else code for name, code in codes.items()}
        return check(write_profile(tmp_path, packages, patch, files), version)

    return run


def summary(found):
    return [f"{each.severity} {each.code}" for each in found]


def test_a_dropped_name_is_reported_with_its_file_its_line_and_the_last_host(judge):
    files = {"lib/b.js": "import {\n  installSettingsSection,\n} from '@deepseek-ai/dsh-settings'\n"}
    otter = importing("import './lib/b.js'", files)
    assert judge(OLD, otter=otter) == []
    (found,) = judge(MID, otter=otter)
    assert (found.code, found.plugin, found.at.file.name, found.at.line) == ("export-missing", "otter", "b.js", 2)
    assert "'installSettingsSection'" in found.message and found.message.endswith(f"have it is {OLD}")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("import '@deepseek-ai/dsh-tools/nowhere'", "module-missing"),
        ("import tools from '@deepseek-ai/dsh-home-paths'", "export-missing"),
        ("import { gone } from './b.js'", "export-missing"),
        ("import { defineTool } from './b.js'", None),
    ],
)
def test_the_hosts_subpaths_and_names_are_checked_through_re_exports(judge, line, code):
    found = judge(otter=importing(line, {"b.js": "export * from '@deepseek-ai/dsh-tools'"}))
    assert [each.code for each in found] == ([code] if code else [])


def test_a_plugins_own_copy_of_a_library_comes_before_the_hosts(judge):
    assert (
        judge(otter=importing("import { mine } from 'zod'", dependency({"index.js": "exports.mine = 1"}, "zod"))) == []
    )


def test_a_host_without_a_table_gives_unknown_and_no_error(judge):
    found = judge("0.1.6", otter="import { x } from '@deepseek-ai/dsh-tools'\n" + WAITS)
    assert {each.code for each in found} == {"unknown"} and len([each for each in found if each.plugin]) == 2


def test_without_node_only_what_no_grammar_could_accept_is_an_error(judge):
    samples = FAULTY["syntax-error"]
    assert summary(judge(otter=samples["in a second file"])) == ["error syntax-error"]
    assert summary(judge(otter=samples["types in javascript"])) == ["warning syntax-error"]


def test_a_row_that_is_off_is_not_read_and_one_under_a_condition_only_warns(judge):
    assert judge(patch="- {id: otter, disabled: true}\n", otter="import 'gone'") == []
    found = judge(patch="- {id: otter, disabled: !!js process.env.X}\n", otter="import 'gone'")
    assert summary(found) == ["warning module-missing"]


def test_a_local_file_is_read_and_finds_the_hosts_packages(judge):
    files = {"mine.mjs": "import { defineTool, gone } from '@deepseek-ai/dsh-tools'\n" + APPLY}
    (found,) = judge(patch="- insert: [{id: mine, name: ./mine.mjs}]\n", files=files)
    assert (found.code, found.at.file.name, "'gone'" in found.message) == ("export-missing", "mine.mjs", True)


@pytest.mark.parametrize(("code", "cause"), [("export const a = 1", "not a plugin"), (WAITS, "'pond'")])
def test_a_row_inside_a_preset_is_read(judge, code, cause):
    config = {"id": "brief", "plugins": [{"id": "mine", "name": "./mine.mjs"}]}
    patch = json.dumps([{"insert": [{"id": "p", "name": "@deepseek-ai/dsh-agent-preset", "config": config}]}])
    (found,) = judge(patch=patch, files={"mine.mjs": code})
    assert found.code == "preset-broken" and cause in found.message


@pytest.mark.parametrize(
    "code",
    [
        "const inject = ['tools', 'pond']; function apply() {}; export { inject, apply }",
        "export default class { static inject = ['pond'] }",
        "export default class { static get inject() { return ['pond'] } }",
        "export default class { static { this.inject = ['pond'] } }",
        "class Base { static inject = ['pond'] }\nexport default class extends Base {}",
        "var P = class {}\n__publicField(P, 'inject', ['pond'])\nexport { P as default }",
        "export default Object.assign(() => {}, { inject: ['pond'] })",
        "export let inject = Object.freeze(['pond'])\n" + APPLY,
        "const name = 'pond', base = [name]\nexport const inject = [...base, 'tools']\n" + APPLY,
        importing("import { N } from './b.js'\nexport const inject = [N]", {"b.js": "export const N = 'pond'"}),
        bundle("otter", code=ESBUILD, type="commonjs"),
        "export default { inject: { pond: true }, apply() {} }",
        "function otter() {}\notter.inject = ['pond']\nexport default otter",
        bundle("otter", code="export * from './b.js'", files={"b.js": WAITS}),
        bundle("otter", code="exports.inject = ['pond']\nexports.apply = () => {}", type="commonjs"),
        bundle("otter", code="const inject = ['pond']\nmodule.exports = { inject, apply() {} }", type="commonjs"),
        bundle("otter", patch="- insert: [{id: otter, name: otter, inject: [pond]}]\n"),
    ],
)
def test_each_spelling_of_inject_is_read(judge, code):
    (found,) = judge(otter=code)
    assert (found.code, found.is_error, "'pond'" in found.message) == ("service-missing", True, True)


@pytest.mark.parametrize(
    "code",
    [
        "export const inject = ['pond']\nexport default (ctx) => ctx.inject(['pond'], () => {})",
        WAITS + "if (process.env.DRY) inject.pop()",
        "export let inject = ['pond']\nif (process.env.DRY) { inject = [] }\n" + APPLY,
        "class Base { static inject = ['pond'] }\nexport default class extends Base { static inject = [] }",
        "export const Config = {}\nConfig['~standard'] = { validate: (value) => ({ value }) }\n" + APPLY,
    ],
)
def test_what_dsh_ignores_or_the_code_may_change_is_no_fault(judge, code):
    assert judge(otter=code) == []


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("export const inject = 'tools'\n" + APPLY, "'inject'"),
        ("export const Config = { type: 'object' }\n" + APPLY, "'Config'"),
        ("export default class { static Config = { minutes: 5 } }", "'Config'"),
    ],
)
def test_a_member_that_dsh_cannot_use(judge, code, words):
    (found,) = judge(otter=code)
    assert (found.code, found.is_error, words in found.message) == ("not-a-plugin", True, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("node:fs", "error not-a-plugin"),
        ("github:otters/otter", "error module-missing"),
        ("cordis:otter", "warning module-missing"),
    ],
)
def test_a_row_that_names_no_package(judge, name, expected):
    assert summary(judge(patch=f"- insert: [{{id: mine, name: '{name}'}}]\n")) == [expected]


def test_two_empty_ids_collide_only_where_the_last_row_wins(judge):
    twins = {name: bundle(name, patch=f"- insert: [{{id: '', name: {name}}}]\n") for name in ("otter", "heron")}
    assert (summary(judge(OLD, **twins)), summary(judge(NEW, **twins))) == ([], ["warning duplicate-id"])


@pytest.mark.parametrize(("code", "group"), FAULTY.items())
def test_each_kind_of_fault_is_found_without_node(judge, code, group):
    assert summary(judge(otter=list(group.values())[-1])) == [f"error {code}"]


@pytest.mark.parametrize("sample", ["a require after a return in a switch", "a compiled default that gains apply"])
def test_what_the_code_may_not_reach_or_may_still_fill_is_no_fault(judge, sample):
    assert judge(otter=FINE[sample]) == []


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        (SERVICE + "export default class extends Service { constructor(c) { super(c, 'pond') } }", []),
        ("const NAME = 'pond'\nexport const apply = (ctx) => { if (ctx) ctx.reflect.provide(NAME) }", []),
        (bundle("heron", code="export const apply = () => import('./b.js')", files={"b.js": PROVIDES}), []),
        (
            "const name = 'lake'\nexport function apply(ctx, { name }) { ctx.provide(name) }",
            ["warning service-missing"],
        ),
        ("const name = 'lake'\nexport function apply(ctx) { ctx.provide(name) }", ["error service-missing"]),
        (
            "import { ShellExecutor } from '@deepseek-ai/dsh-shell'\nexport default class extends ShellExecutor {}",
            ["warning service-missing"],
        ),
        (SERVICE + "export default class extends Service { constructor(c) { super(c.root, 'pond') } }", []),
        ("export function apply(ctx) { ctx.provide.call(ctx, 'pond') }", ["warning service-missing"]),
        ("export const apply = async (ctx, { name }) => ctx.plugin(await import(name))", ["warning service-missing"]),
        ("// ctx.provide('pond')\n" + APPLY, ["error service-missing"]),
        ("export const inject = ['pond']\n" + PROVIDES, ["error service-missing"] * 2),
    ],
)
def test_what_counts_as_a_provider(judge, provider, expected):
    found = judge(otter=WAITS, heron=provider)
    assert summary(found) == expected and all(each.is_error or "--boot" in each.hint for each in found)


def test_a_provider_that_is_off_is_named(judge):
    (found,) = judge(patch="- {id: heron, disabled: true}\n", otter=WAITS, heron=PROVIDES)
    assert found.is_error and "dshpm enable heron" in found.hint


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (PROVIDES, ["error service-clash"]),
        (
            SERVICE + "class Pond extends Service { constructor(ctx) { super(ctx, 'pond') } }\n"
            "export function apply(ctx) { ctx.plugin(Pond) }",
            ["error service-clash"],
        ),
        ("export function apply(ctx) { ctx.provide('tools') }", ["error service-clash"]),
        ("const name = 'pond'\nexport const apply = (c) => { const off = c.provide(name) }", ["error service-clash"]),
        ("export function apply(ctx) { ctx.effect(() => ctx.provide('pond')), 0 }", ["error service-clash"]),
        (
            bundle(
                "heron",
                code="import Pond from './b.js'\nexport function apply(ctx) { new Pond(ctx) }",
                files={"b.js": SERVICE + "export default class extends Service { static provide = 'pond'\n" + SUPER},
            ),
            ["error service-clash"],
        ),
        ("const name = 'pond'\nexport function apply(ctx) { let name = 'lake'; ctx.provide(name) }", []),
        ("export function apply(ctx) { if (ctx.get('pond')) return; ctx.provide('pond') }", []),
        (bundle("heron", code=PROVIDES, patch="- insert: [{id: heron, name: heron, isolate: {pond: true}}]\n"), []),
    ],
)
def test_two_providers_of_one_service(judge, second, expected):
    assert summary(judge(otter=PROVIDES, heron=second)) == expected


def test_a_plugin_may_take_the_place_of_a_row_that_others_wait_for(judge):
    patch = "- {id: tools, disabled: true}\n"
    assert judge(patch=patch, otter=PROVIDES.replace("pond", "tools")) == []
    assert summary(judge(patch=patch, otter=PROVIDES)) == ["error needed-row-off"]


def with_page(body="", name="otter", script=None, client=None, target="./client.js"):
    script = script or f"window.__ModuleLoader__.load({{ id: '{name}', factory: (need) => {{\n{body}\n}} }})"
    exports = {".": "./index.js", "./client": target, "./package.json": "./package.json"}
    dsh = {"bundle": {"patch": "./cordis.patch.yml"}, "client": client or {"platform": "web"}}
    return bundle(name, files={"client.js": script}, exports=exports, dsh=dsh)


@pytest.mark.parametrize(
    ("package", "code"),
    [
        (with_page("need('react'); need('@deepseek-ai/dsh-client-locale/client'); need('heron/client')"), None),
        (with_page("try { need('lodash') } catch {}; const later = () => need('lodash'); require('lodash')"), None),
        (with_page(script="// __ModuleLoader__ comes from the page\nregister(window)"), None),
        (with_page(client={"platform": "tui"}, target="./gone.js"), None),
        (with_page("const { map } = need('lodash')"), "client-module-missing"),
        (with_page("need('eel/client')"), "client-module-missing"),
        (with_page("need("), "syntax-error"),
        (with_page(script="export function apply() {}"), "client-invalid"),
        (with_page(script="window.__ModuleLoader__.load({ id: 'old-name', factory() {} })"), "client-invalid"),
        (with_page(client={"platform": "web", "inject": "react"}), "client-invalid"),
        (with_page(client="./client.js"), "client-invalid"),
        (with_page(target={"import": "./client.js"}), "client-invalid"),
    ],
)
def test_browser_parts(judge, package, code):
    assert summary(judge(otter=package, heron=with_page(name="heron"))) == ([f"error {code}"] if code else [])


@pytest.mark.parametrize(
    ("body", "is_fault"),
    [
        ("need('lodash')", True),
        ("need('lodash') || {}", True),
        ("window._ || need('lodash')", False),
        ("isOld ? need('lodash') : {}", False),
        ("() => need('lodash')", False),
    ],
)
def test_a_factory_of_one_expression_is_faulty_only_for_what_it_always_requires(judge, body, is_fault):
    otter = with_page(script=f"__ModuleLoader__.load({{ id: 'otter', factory: (need) => {body} }})")
    assert summary(judge(otter=otter)) == (["error client-module-missing"] if is_fault else [])


def test_a_browser_part_that_cannot_be_opened_is_unknown(judge, monkeypatch):
    monkeypatch.setattr(store, "_MAX_BYTES", 1000)
    assert summary(judge(otter=with_page("// long\n" * 200))) == ["info unknown"]


def test_two_patch_files_of_a_bundle_each_load_the_file_beside_them(judge):
    files = {"b/main.js": APPLY}
    for name in "ab":
        files[f"{name}/rows.yml"] = f"- insert: [{{id: {name}, name: ./main.js}}]\n"
    (found,) = judge(otter=bundle("otter", files=files, dsh={"bundle": {"patch": ["./a/rows.yml", "./b/rows.yml"]}}))
    assert (found.code, found.row) == ("module-missing", "a")


def test_browser_parts_that_must_each_come_after_the_other(judge):
    def after(name, other):
        return with_page(name=name, client={"platform": "web", "external": [f"{other}/client"]})

    assert judge(otter=after("otter", "heron"), heron=with_page(name="heron")) == []
    assert summary(judge(otter=after("otter", "heron"), heron=after("heron", "otter"))) == ["error client-invalid"] * 2


@pytest.mark.parametrize(("cause", "holds"), [("Unexpected identifier 'x'", False), ("Illegal break statement", True)])
def test_an_older_node_does_not_decide_on_syntax_that_may_be_new(cause, holds):
    assert Verdict(1, cause, 22).holds_for("24.1.0") is holds and Verdict(1, cause, 24).holds_for("24.1.0")


def test_a_page_module_that_later_hosts_dropped(judge):
    otter = with_page("need('@deepseek-ai/dsh-client-runtime/client')")
    assert judge(OLD, otter=otter) == []
    (found,) = judge(NEW, otter=otter)
    assert (found.at.file.name, found.at.line) == ("client.js", 2) and found.message.endswith(OLD)


def test_only_a_later_host_sees_a_browser_part_whose_manifest_is_not_exported(judge):
    otter = with_page(target="./gone.js")
    otter["package.json"] = otter["package.json"].replace('"./package.json":', '"./other":')
    assert summary(judge(OLD, otter=otter)) == ["warning client-invalid"]
    assert summary(judge(NEW, otter=otter)) == ["error client-invalid"]


@pytest.mark.parametrize(
    ("code", "words", "hint"),
    [
        (APPLY, "Nothing that it uses is missing", "with --accept-risk"),
        (
            "import '@deepseek-ai/dsh-host-apiproxy'\n" + APPLY,
            "imports '@deepseek-ai/dsh-host-apiproxy'",
            "another DSH",
        ),
        (WAITS, "no certain fault", "with --accept-risk"),
    ],
)
def test_an_excluding_range_says_whether_forcing_can_work(judge, code, words, hint):
    (found,) = judge(otter=bundle("otter", code=code, engines={"dsh": "<0.2.0"}))
    assert found.code == "incompatible" and words in found.message and hint in found.hint


def test_an_excluding_range_names_a_dropped_service_that_the_bundle_makes_a_row_of_dsh_wait_for(judge):
    patch = "- {id: connection, inject: [webRuntime, webServer]}\n"
    (found,) = judge(otter=bundle("otter", patch=patch, engines={"dsh": "<0.2.0"}))
    assert "even if you forced it" in found.message and "'webRuntime'" in found.message and found.message.endswith(MID)


@pytest.mark.parametrize(
    ("version", "name", "words"),
    [
        (NEW, "./gone.mjs", "there is no file"),
        (NEW, "@deepseek-ai/dsh-host-apiproxy", f"have it is {OLD}"),
        (NEW, "../../outside.mjs", "from outside the profile's folder"),
        ("0.1.6", "@deepseek-ai/dsh-otter", "it is unknown whether"),
    ],
)
def test_a_row_whose_module_is_out_of_reach(judge, version, name, words):
    files = {"../../outside.mjs": "import '@deepseek-ai/dsh-tools'\n" + APPLY}
    assert any(words in each.message for each in judge(version, f"- insert: [{{id: a, name: '{name}'}}]\n", files))


def test_only_a_later_host_finds_a_rows_package_among_its_bundles_dependencies(judge):
    files = dependency({"index.js": "exports.apply = () => {}"})
    otter = bundle("otter", patch="- insert: [{id: fish, name: fish}]\n", files=files, dependencies={"fish": "*"})
    assert judge(NEW, otter=otter) == [] and "installed only for otter" in judge(OLD, otter=otter)[0].message


def test_a_second_row_of_one_of_dshs_providers_may_clash(judge):
    found = judge(patch="- insert: [{id: mine, name: '@deepseek-ai/dsh-storage'}]\n")
    assert "warning service-clash" in summary(found)


def test_a_staged_package_is_judged_with_its_own_dependencies_on_any_recorded_host(tmp_path):
    code = "import 'undici'\nimport { two } from 'fish'\n" + APPLY
    stage = write(tmp_path / "stage", dependency({"index.js": "exports.two = 2"})) / "node_modules"
    package = Package("otter", write(stage / "otter", plain("otter", code=code)), is_staged=True)
    home = write_profile(tmp_path / "home", {"fish": plain("fish", code="export const one = 1")})
    assert loading.load_faults(open_profile(home, NEW), package) == []
    (found,) = loading.load_faults(open_profile(home, OLD), package)
    assert (found.code, found.plugin, str(found.at)) == ("module-missing", "otter", "otter/index.js:1")
