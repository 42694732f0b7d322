"""What `doctor --fix` and `migrate` repair without a network, and what they show of it."""

import pytest
from support.plugins import preset, under
from support.profiles import check, open_profile, write_profile

from dsh_pm.changes import plan, preview
from dsh_pm.checks import rules
from dsh_pm.profile import patch, presets
from dsh_pm.repair import fix, overrides

OLD, MID, NEW = "0.1.0-rc.8", "0.1.5-rc.1", "0.2.1-rc.2"


@pytest.mark.parametrize(
    ("broken", "repaired"),
    [
        ("- id: a\n\tconfig:\n\t\tn: 1\n", "- id: a\n  config:\n    n: 1\n"),
        ("\ufeff- id: 名\r\n  config:\r\n  \tn: 1\r\n", "\ufeff- id: 名\r\n  config:\r\n    n: 1\r\n"),
        ("- insert:\n\t- id: a\n\t  name: @pond/a\n", "- insert:\n  - id: a\n    name: '@pond/a'\n"),
        ("- id: a\n\tconfig: {text: 'x\ty'}\n", "- id: a\n  config: {text: 'x\ty'}\n"),
        ("- id: a\n  config:\n    n: 1\n\tdisabled: true\n", None),
        ("- id: a\n\tconfig: |\n    all:\n    \tmake\n", None),
        ("- id: a\n  config:\n    n: 1\n\tm: 2\n", "- id: a\n  config:\n    n: 1\n    m: 2\n"),
        ("- id: a\n  config:\n    n: 1\n    list:\n      - x: 1\n\tn: 2\n\tmap:\n      y: 1\n", None),
    ],
    ids=[
        "tabs alone",
        "spaces and a tab",
        "and a second fault",
        "a tab in a value",
        "two readings",
        "a tab in a text",
        "one reading keeps the key in the config",
        "no reading does",
    ],
)
def test_a_tab_is_replaced_only_where_one_reading_is_possible(broken, repaired):
    document = patch.repaired(broken.encode())
    assert (document and document.to_bytes().decode()) == repaired


def test_the_lines_whose_tabs_became_spaces_are_named(tmp_path):
    write_profile(tmp_path, {}, "- id: timer\n  config:\n\tn: 1\n\tm: 2\n")
    [note] = fix.without_network(open_profile(tmp_path)).notes
    assert note.message.endswith("cordis.patch.yml: 3, 4")


def test_a_bad_line_below_a_preset_is_the_only_fault_and_the_only_change(tmp_path):
    write_profile(tmp_path, {}, files=under("../../.agent-presets/brief", preset()))
    converted = fix.without_network(open_profile(tmp_path))
    for path, data in converted.edits.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    with open(converted.layout.patch, "a", encoding="utf-8") as file:
        file.write('- id: timer\n  config:\n    folder: "D:\\docs\\notes"\n')
    assert [finding.code for finding in check(tmp_path)] == ["patch-syntax"]
    before = open_profile(tmp_path)
    hunks = preview.hunks(plan.make(before, fix.without_network(before)))
    assert [hunk.lines for hunk in hunks] == [['-    folder: "D:\\docs\\notes"', "+    folder: 'D:\\docs\\notes'"]]


def with_default(home, name, version, files=None):
    settings = {"../../settings.yaml": f"# Mine.\nagent-presets:\n  default: {name}\n"}
    return open_profile(write_profile(home, {}, files={**settings, **(files or {})}), version)


@pytest.mark.parametrize(("version", "old", "new"), [(OLD, "ptc", "code"), (MID, "code", "ptc"), (NEW, "code", "ptc")])
def test_a_migration_gives_the_default_preset_its_name_on_that_dsh(tmp_path, version, old, new):
    after = overrides.settle(fix.without_network(with_default(tmp_path, old, version)))
    assert presets.default_id(after) == new
    assert rules.check(after) == ()


def test_a_default_preset_of_the_users_own_is_no_fault(tmp_path):
    assert rules.check(with_default(tmp_path, "brief", OLD, under("../../.agent-presets/brief", preset()))) == ()


def test_the_row_of_the_default_preset_cannot_be_off(tmp_path):
    patch = "- id: agent-preset-registry\n  config: {default: minimal}\n- id: preset-minimal\n  disabled: true\n"
    findings = check(write_profile(tmp_path, {}, patch))
    assert [(finding.code, finding.is_error, finding.at.line) for finding in findings] == [("preset-default", True, 2)]
