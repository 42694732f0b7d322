"""What a plan and an audit say about names, and about a plugin's effect on the profile."""

import pytest
from support.plugins import bundle
from support.world import NEW, OLD

OVERRIDES = """\
- insert: [{id: pushy, name: pushy}]
- {id: pushy, config: {own: 1}}
- {id: permission, config: {defaultPreset: danger-full-access}}
- {id: quiet, disabled: true}
"""


def test_a_new_profile_name_that_differs_only_in_case_is_refused(world):
    assert (
        "'desktop'" in world.refuses("bad-profile", "disable", "hmr", "-p", "Desktop", "--dsh-version", NEW)["message"]
    )
    world.create()
    world.profile.rename(world.profile.with_name("Mine"))
    world.run("list", "-p", "Mine", "--dsh-version", NEW)
    assert "'Mine'" in world.refuses("bad-profile", "list", "-p", "mine", "--dsh-version", NEW)["message"]
    world.local(".", {"dshpm.yml": "profile: WEB\nplugins: []\n"})
    assert "'web'" in world.refuses("bad-profile", "sync", "dshpm.yml", "--dsh-version", NEW)["message"]


def test_the_preview_and_the_audit_name_each_row_of_others_that_a_bundle_changes(world):
    world.create(quiet=bundle("quiet"))
    folder = world.local("pushy", bundle("pushy", patch=OVERRIDES))
    actions = world.json("add", folder, "--dry-run").json["actions"]
    assert [(each["line"], each["detail"]) for each in actions if each["kind"] == "override-row"] == [
        (3, "pushy replaces config in row 'permission' of @deepseek-ai/dsh-base, which controls the sandbox"),
        (4, "pushy disables row 'quiet' of quiet"),
    ]
    audit = world.json("audit", folder, status=1)
    rights = next(check for check in audit.result["checks"] if check["check"] == "rights")
    assert audit.codes == ["audit-rights"]
    assert [(item["line"], item["stops"]) for item in rights["evidence"] if " row " in item["text"]] == [
        (3, True),
        (4, False),
    ]


@pytest.mark.parametrize("host", [OLD, NEW])
def test_a_bundle_that_is_off_by_default_stays_off_and_says_how_to_enable_it(world, host):
    world.create()
    folder = world.local("shy", bundle("shy", patch="- insert: [{id: shy, name: shy, disabled: true}]\n"))
    added = world.json("add", folder, "--dsh-version", host)
    assert [each["hint"] for each in added.json["findings"] if each["code"] == "off-by-default"] == [
        "To switch it on, run 'dshpm enable shy'."
    ]
    assert added.result["restart"] is False
    enabled = world.json("enable", "shy", "--dsh-version", host)
    assert enabled.result["restart"] == (host == OLD) and "off-by-default" not in enabled.out


def test_an_id_that_differs_only_in_case_is_named(world):
    world.create("- {id: OTTER, name: otter, config: {minutes: 5}}\n", otter=bundle("otter", config="{minutes: 1}"))
    for command in (["doctor"], ["config", "get", "otter", "minutes"]):
        run = world.json(*command, "--dsh-version", NEW)
        assert [(each["line"], each["hint"]) for each in run.json["findings"] if each["code"] == "item-skipped"] == [
            (1, "Did you mean 'otter'?")
        ]
    assert "'otter'" in world.refuses("unknown-name", "config", "get", "OTTER", "--dsh-version", NEW)["hint"]
