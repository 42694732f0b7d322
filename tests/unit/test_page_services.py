"""The services that browser parts wait for, judged from the hosts' tables."""

import pytest
from support.plugins import bundle
from support.profiles import check, open_profile, write_profile

from dsh_pm.checks import loading
from dsh_pm.repair import by_rules
from dsh_pm.trial import blame

OLD, MID, NEW = "0.1.0-rc.8", "0.1.5-rc.1", "0.2.1-rc.2"
MISSING = ["error client-service-missing"]
DOUBT = ["warning client-service-missing"]
UNKNOWN = ["info unknown"]
COMMONJS = "var module = { exports: {} }; var exports = module.exports;\nfunction apply() {}\n%s\nreturn module.exports"
WAITS = "return { inject: ['slots', 'pond'], apply() {} }"
PROVIDES = "return { apply(ctx) { ctx.provide('pond', {}) } }"


@pytest.fixture(autouse=True)
def no_node(monkeypatch):
    monkeypatch.setenv("PATH", "")


def with_factory(name, factory):
    script = f"window.__ModuleLoader__.load({{ id: '{name}', factory: {factory} }})"
    exports = {".": "./index.js", "./client": "./client.js", "./package.json": "./package.json"}
    dsh = {"bundle": {"patch": "./cordis.patch.yml"}, "client": {"platform": "web"}}
    return bundle(name, files={"client.js": script}, exports=exports, dsh=dsh)


@pytest.fixture
def home(tmp_path):
    def write(patch="[]\n", **bodies):
        packages = {name: with_factory(name, f"(require) => {{\n{body}\n}}") for name, body in bodies.items()}
        return write_profile(tmp_path, packages, patch)

    return write


def summary(findings):
    return [f"{finding.severity} {finding.code}" for finding in findings]


def page_findings(profile):
    return loading.browser_parts(profile, loading.read_profile(profile))


def judge(home, version=OLD):
    return summary(page_findings(open_profile(home, version)))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (WAITS, MISSING),
        ("const NAME = 'pond'; const plugin = { inject: [NAME], apply() {} }; return plugin", MISSING),
        ("return class { static inject = ['pond'] }", MISSING),
        (COMMONJS % "const inject = ['pond']; exports.apply = apply; exports.inject = inject;", MISSING),
        (COMMONJS % "exports.apply=apply,exports.inject=['pond'];", MISSING),
        (COMMONJS % "module.exports = { apply, inject: { pond: null } }", MISSING),
        (
            COMMONJS % "var all = {}; __export(all, { apply: () => apply, inject: () => inject });\n"
            "module.exports = __toCommonJS(all); var inject = ['pond'];",
            MISSING,
        ),
        ("return { inject: ['loader', 'slots', 'remote.commands'], apply() {} }", []),
        ("return { apply(ctx) { ctx.inject(['pond'], () => {}); ctx.plugin({ inject: ['pond'], apply() {} }) } }", []),
        (COMMONJS % "exports.inject = ['pond']; exports.default = { apply };", []),
        ("return { inject: choose(), apply() {} }", UNKNOWN),
        ("return { inject: ['slots', isNew ? 'pond' : 'locale'], apply() {} }", UNKNOWN),
        ("if (isOld) return { apply() {} }\n" + WAITS, UNKNOWN),
        ("const inject = ['pond']; isOld && inject.pop(); return { inject, apply() {} }", UNKNOWN),
        ("let needs = ['pond']; isOld && (needs = []); return { inject: needs, apply() {} }", UNKNOWN),
        ("const needs = ['pond']; isOld && needs.pop(); return { inject: needs, apply() {} }", UNKNOWN),
        (COMMONJS % "exports.apply = apply; exports.inject = ['pond']; isOld && (exports.inject = []);", UNKNOWN),
        (COMMONJS % "Object.assign(exports, { apply, inject: ['pond'] });", UNKNOWN),
    ],
)
def test_an_inject_is_judged_only_where_it_is_spelled_out(home, body, expected):
    assert judge(home(otter=body)) == expected


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        (PROVIDES, []),
        ("const NAME = 'pond'; return { apply(ctx) { ctx.reflect.provide(NAME, {}) } }", []),
        ("return class extends require('@deepseek-ai/cordis').Service { constructor(c) { super(c, 'pond') } }", []),
        ("return { apply(ctx) { ctx.provide(nameOf(ctx), {}) } }", DOUBT),
        ("return { apply(ctx) { ctx.sessions.provide({}) } }", MISSING),
    ],
)
def test_another_browser_part_can_provide_the_service(home, provider, expected):
    assert judge(home(otter=WAITS, heron=provider)) == expected


def test_a_remote_service_may_be_mounted_by_another_part(home):
    otter = "return { inject: ['remote.pond'], apply() {} }"
    assert judge(home(otter=otter, heron="return { apply: (ctx) => ctx.remote.$mount(pond) }")) == DOUBT


def test_a_provider_that_is_off_is_named(home):
    (finding,) = check(home("- {id: heron, disabled: true}\n", otter=WAITS, heron=PROVIDES), OLD)
    assert finding.is_error and finding.plugin == "otter" and "enable heron" in finding.hint


def test_each_host_has_its_own_services(home):
    folder = home(otter="return {\ninject: ['uiConversation'], apply() {} }")
    assert [judge(folder, version) for version in (MID, NEW, "0.1.3")] == [[], [], UNKNOWN]
    (finding,) = check(folder, OLD)
    assert finding.is_error and (finding.at.file.name, finding.at.line) == ("client.js", 3)


def test_a_factory_of_one_expression_is_read(tmp_path):
    otter = with_factory("otter", "(require) => require('@deepseek-ai/dsh-client-ui-pond/client')")
    heron = with_factory("heron", "() => ({ inject: ['pond'], apply() {} })")
    folder = write_profile(tmp_path, {"otter": otter, "heron": heron})
    assert judge(folder) == ["error client-module-missing", *MISSING]


@pytest.mark.parametrize("version", [OLD, MID, NEW])
def test_a_row_that_the_page_needs_is_switched_on_again(home, version):
    profile = open_profile(home("- {id: ui-layout, disabled: true}\n"), version)
    (finding,) = page_findings(profile)
    assert finding.is_error and (finding.subject, finding.at.line) == ("ui-layout", 1)
    assert by_rules.settle(profile, finding.__eq__).tree.row("ui-layout").is_on


def test_a_plugin_can_stand_in_for_a_row_of_the_page(home):
    assert judge(home("- {id: ui-layout, disabled: true}\n", otter=PROVIDES.replace("pond", "layout"))) == []


def test_a_repair_switches_off_the_part_that_waits_and_then_those_that_wait_for_it(home):
    heron = "return { inject: ['river'], apply(ctx) { ctx.provide('pond', {}) } }"
    profile = open_profile(home(otter=WAITS, heron=heron, eel="return { apply() {} }"), OLD)
    assert blame.running(by_rules.settle(profile)) == ["eel"]
