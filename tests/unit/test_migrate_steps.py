"""What migrate decides, judged by the hosts' tables. The packages are copied in by hand, so no registry is asked."""

import json

import pytest
from support.plugins import bundle, plain, write
from support.profiles import APPLY, WEB, open_profile, write_profile

from dsh_pm.changes import plan
from dsh_pm.changes.builds import Consent
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import session
from dsh_pm.repair import migrate
from dsh_pm.sources.resolver import Resolver

OLD, NEW = "0.1.0-rc.8", "0.2.1-rc.2"
OLD_ONLY = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\n"
TOKEN = "sk-live-0123456789abcdef0123"
DROPPED = f"# Mine.\n- id: code-runtime\n  config:\n    apiKey: {TOKEN}\n    note: |\n      一\n      二\n"


def migrated(home, version=NEW, accept_risk=False):
    return migrate.migrate(open_profile(home, version), Resolver(), Consent(), accept_risk)


def outcomes(migration):
    return {each["name"]: each["outcome"] for each in migration.plugins}


def patch_of(profile):
    return profile.yaml(profile.layout.patch)


@pytest.mark.parametrize(
    "text",
    [DROPPED, "\ufeff" + DROPPED.replace("\n", "\r\n"), f"[{{id: code-runtime, config: {{apiKey: {TOKEN}}}}}]"],
    ids=["plain", "bom-crlf", "flow"],
)
def test_the_override_of_a_dropped_row_becomes_a_comment_that_can_be_brought_back(tmp_path, text):
    before = open_profile(write_profile(tmp_path, {}, text))
    after = migrated(tmp_path).profile
    file = patch_of(after)
    assert file.value == [] and [note.code for note in after.notes] == ["override-dropped"]
    assert file.data.count(b"\r\n") == (file.data.count(b"\n") if "\r" in text else 0)
    comment = file.document.text.partition("into a comment:")[2].replace("\n# ", "\n")
    assert patch_of(after.write(after.layout.patch, comment.encode())).value == patch_of(before).value
    assert TOKEN not in plan.make(before, after).diff()


def test_an_override_that_is_not_of_a_row_of_dsh_is_left_alone(tmp_path):
    packages = {"sleeper": bundle("sleeper", row="code-runtime")}
    write_profile(tmp_path, packages, "- id: a-slip\n  disabled: true\n- id: code-runtime\n  disabled: true\n")
    manifest = {"devDependencies": {"sleeper": "1"}, "dsh": {"profile": {"bundles": WEB}}}
    write(tmp_path / "profiles/web", {"package.json": json.dumps(manifest)})
    migration = migrated(tmp_path)
    assert migration.profile.edits == {} and "dshpm enable sleeper" in migration.plugins[0]["reason"]


def test_a_home_override_stays_while_another_profile_has_the_row(tmp_path):
    write(write_profile(tmp_path, {}), {"cordis.patch.yml": "- id: code-runtime\n  disabled: true\n"})
    assert list(migrated(tmp_path).profile.edits) == [tmp_path / "cordis.patch.yml"]
    other = {"package.json": "{}", "cordis.patch.yml": "- insert: [{id: code-runtime, name: ./a.mjs}]\n"}
    write(tmp_path / "profiles/other", other)
    assert migrated(tmp_path).profile.edits == {}


def test_overrides_follow_a_changed_module_and_the_renamed_default_preset(tmp_path):
    text = "- {id: hmr, name: '@deepseek-ai/cordis-plugin-hmr', disabled: true}\n"
    after = migrated(write_profile(tmp_path, {}, text + "- {id: agent-presets, config: {default: code}}\n")).profile
    assert patch_of(after).value == [
        {"id": "hmr", "name": "@deepseek-ai/dsh-hmr", "disabled": True},
        {"id": "agent-preset-registry", "config": {"default": "ptc"}},
    ]


def test_a_row_that_dsh_now_has_itself_becomes_an_override(tmp_path):
    text = "- insert:\n    - {id: schedule, name: '@deepseek-ai/dsh-schedule', disabled: true}\n"
    after = migrated(write_profile(tmp_path, {}, text)).profile
    assert len(after.tree.rows_by_id["schedule"]) == 1 and after.tree.row("schedule").is_on is False


def test_a_plugin_goes_off_with_the_one_whose_service_it_needs(tmp_path):
    packages = {
        "giver": bundle("giver", code=OLD_ONLY + "export function apply(ctx) { ctx.provide('otter', {}) }\n"),
        "taker": bundle("taker", code="export const inject = ['otter']\n" + APPLY),
        "alone": bundle("alone"),
    }
    migration = migrated(write_profile(tmp_path, packages), accept_risk=True)
    assert outcomes(migration) == {"giver": "disabled", "taker": "disabled", "alone": "kept"}
    assert "installSettingsSection" in migration.plugins[0]["reason"] and "otter" in migration.plugins[1]["reason"]
    assert set(outcomes(migrated(tmp_path, OLD)).values()) == {"kept"}


def test_the_risk_that_is_accepted_is_only_that_of_the_range(tmp_path):
    narrow = {"engines": {"dsh": "<0.2.0-0"}}
    packages = {"sound": plain("sound", **narrow), "broken": bundle("broken", code=OLD_ONLY + APPLY, **narrow)}
    write_profile(tmp_path, packages, "- insert: [{id: sound, name: sound}]\n")
    assert set(outcomes(migrated(tmp_path)).values()) == {"disabled"}
    migration = migrated(tmp_path, accept_risk=True)
    assert outcomes(migration) == {"sound": "kept", "broken": "disabled"}
    assert migration.profile.exemptions.fields == {"sound@1.0.0": [NEW]}


def test_going_down_settles_what_only_the_older_dsh_dies_on(tmp_path):
    row = "- insert: [{id: own, name: '@deepseek-ai/dsh-agent-preset', config: {id: own, plugins: []}}]\n"
    packages = {
        "lists": bundle("lists", dsh={"bundle": {"patch": ["./cordis.patch.yml"]}}),
        "rowed": bundle("rowed", patch=row),
        "muted": bundle("muted", patch=row.replace("own", "off") + "- insert: [{id: muted, name: muted}]\n"),
        "ahead": bundle("ahead", engines={"dsh": ">=0.2.0-0"}),
    }
    write_profile(tmp_path, packages, "- {id: 'off', disabled: true}\n")
    found = outcomes(migrated(tmp_path, OLD))
    assert found == {"lists": "disabled", "rowed": "disabled", "muted": "kept", "ahead": "kept"}


def test_a_profile_whose_app_the_other_dsh_lacks_is_refused(tmp_path):
    manifest = {"dsh": {"profile": {"bundles": [WEB[0], "@deepseek-ai/dsh-acp-app"]}}}
    write(tmp_path / "profiles/web", {"package.json": json.dumps(manifest)})
    write(tmp_path / "profiles/web", {"cordis.patch.yml": "[]\n"})
    with pytest.raises(Refusal) as refusal:
        migrated(tmp_path, OLD)
    assert refusal.value.findings[0].code == "cannot-migrate" and "dsh-acp-app" in str(refusal.value)


def test_the_notice_names_only_what_the_new_dsh_broke(tmp_path):
    packages = {"always": bundle("always", code="import './gone.js'\n")}
    assert session.since(open_profile(write_profile(tmp_path, packages)), OLD, "dshpm migrate") is None
    write_profile(tmp_path, {**packages, "now": bundle("now", code=OLD_ONLY + APPLY)})
    assert "loads: now. Run" in session.since(open_profile(tmp_path), OLD, "dshpm migrate").message


def test_an_override_follows_a_row_whose_module_changed(tmp_path):
    was = open_profile(write_profile(tmp_path, {}), OLD).tree.row("hmr").module
    after = migrated(write_profile(tmp_path, {}, f"- id: hmr\n  name: '{was}'\n  disabled: true\n")).profile
    assert [note.code for note in after.notes] == ["override-moved"]
    assert after.tree.row("hmr").setters("disabled")[-1].layer.is_users
