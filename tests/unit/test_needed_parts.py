"""Rows and bundles of DSH's own that a profile lacks, judged from the tables."""

import json
from types import SimpleNamespace

import pytest
from support.plugins import under, write
from support.world import MID, NEW, OLD

from dsh_pm.checks import host, rules
from dsh_pm.host.model import BASE_BUNDLE, WEB_BUNDLE, Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile

each_version = pytest.mark.parametrize("version", [OLD, MID, NEW])
HEADLESS = "@deepseek-ai/dsh-headless"


def profile(home, version, bundles=(BASE_BUNDLE, WEB_BUNDLE), patch="[]", name="web", **patches):
    files = {
        "package.json": json.dumps({"dsh": {"profile": {"bundles": [*bundles, *patches]}}}),
        "cordis.patch.yml": patch,
    }
    for package, text in patches.items():
        manifest = {"name": package, "version": "1.0.0", "dsh": {"bundle": {"patch": "./rows.yml"}}}
        files |= under(f"node_modules/{package}", {"package.json": json.dumps(manifest), "rows.yml": text})
    write(home / "profiles" / name, files)
    return Profile.open(Layout(home, name), Host(version))


def found(profile):
    return [(each.code, each.severity, each.subject) for each in rules.check(profile) if each.severity != "info"]


@each_version
def test_every_profile_that_dsh_makes_is_complete(version, tmp_path):
    for name, bundles in {**Host(version).templates, "mine": [BASE_BUNDLE]}.items():
        assert found(profile(tmp_path, version, bundles, name=name)) == [], name


@each_version
def test_a_needed_row_is_an_error_whoever_turns_it_off(version, tmp_path):
    off = "- id: tools\n  disabled: true\n"
    assert found(profile(tmp_path / "user", version, patch=off)) == [("needed-row-off", "error", "tools")]
    (finding,) = rules.check(profile(tmp_path / "bundle", version, otter=off))
    assert (finding.code, finding.is_error, finding.plugin, finding.at.line) == ("needed-row-off", True, "otter", 2)
    assert found(profile(tmp_path / "on", version, patch="- {id: tools, disabled: false}", otter=off)) == []
    headless = profile(tmp_path / "headless", version, [BASE_BUNDLE, HEADLESS], off, "headless")
    assert found(headless) == [("needed-row-off", "error", "tools")]


@each_version
def test_another_module_of_dsh_may_take_a_rows_place(version, tmp_path):
    off = "- {id: fs-sandbox, disabled: true}\n"
    assert found(profile(tmp_path / "a", version, [BASE_BUNDLE], off, "mine")) == [
        ("needed-row-off", "error", "fs-sandbox")
    ]
    local = off + "- insert: [{id: local, name: '@deepseek-ai/dsh-fs-local'}]"
    assert found(profile(tmp_path / "b", version, [BASE_BUNDLE], local, "mine")) == []


@each_version
@pytest.mark.parametrize(("system", "shell", "other"), [("linux", "bash", "pwsh"), ("win32", "pwsh", "bash")])
def test_rows_that_depend_on_the_system_count_where_they_run(version, system, shell, other, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "sys", SimpleNamespace(platform=system))
    for row, is_needed in (("subprocess", True), (f"{shell}-sandbox", True), (f"{other}-sandbox", False)):
        off = profile(tmp_path / row, version, patch=f"- {{id: {row}, disabled: true}}")
        assert found(off) == ([("needed-row-off", "error", row)] if is_needed else [])


@each_version
def test_a_row_is_needed_through_the_default_config_of_another(version, tmp_path):
    off = "- {id: storage-json, disabled: true}\n"
    assert found(profile(tmp_path / "a", version, patch=off)) == [("needed-row-off", "error", "storage-json")]
    assert found(profile(tmp_path / "b", version, patch=off + "- {id: storage-domain, config: {backend: mine}}")) == []


def test_a_row_that_is_told_to_wait_for_nothing_that_exists(tmp_path):
    patch = "- id: tools\n  inject: [nope]\n"
    assert found(profile(tmp_path, OLD, patch=patch)) == [("needed-row-off", "error", "nope")]


@each_version
@pytest.mark.parametrize(
    ("name", "listed", "restored"),
    [
        ("web", [WEB_BUNDLE], [BASE_BUNDLE, WEB_BUNDLE]),
        ("web", [BASE_BUNDLE], [BASE_BUNDLE, WEB_BUNDLE]),
        ("web", [], [BASE_BUNDLE, WEB_BUNDLE]),
        ("headless", [BASE_BUNDLE], [BASE_BUNDLE, HEADLESS]),
        ("mine", [WEB_BUNDLE], [BASE_BUNDLE, WEB_BUNDLE]),
    ],
)
def test_missing_bundles_go_back_beneath_the_plugins(version, name, listed, restored, tmp_path):
    broken = profile(tmp_path, version, listed, name=name, otter="[]")
    assert found(broken) == [("bundle-needed", "error", each) for each in restored if each not in listed]
    assert host.with_missing_bundles(broken) == [*restored, "otter"]


def test_a_profile_may_run_another_app_or_only_plugins(tmp_path):
    assert found(profile(tmp_path, NEW, [BASE_BUNDLE, HEADLESS])) == []
    assert found(profile(tmp_path, NEW, [], name="bare")) == [("bundle-needed", "warning", BASE_BUNDLE)]
