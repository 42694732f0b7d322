"""What rescue does with each kind of fault. A function stands in for the boot."""

import json
from contextlib import nullcontext

import pytest
from support import plugins, pretend
from support.plugins import bundle, plain
from support.pretend import CRASH, Booter, fails
from support.profiles import open_profile

from dsh_pm import rules
from dsh_pm.boot.boot_log import Fault, Kind
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.rescue import run

OLD = "0.1.0-rc.8"
THIRTY = [f"p{n}" for n in range(30)]
STALE = "import { noSuchName } from '@deepseek-ai/cordis'\nexport function apply() {}"
OWN = {"profiles/web/own.mjs": "export function apply() {}"}
GOOD = "# Keep me.\n- id: otter\n  config: {minutes: 5}\n"


def rescue(profile, verdict=lambda on, profile: [], **options):
    result = run.rescue(profile, lambda _: nullcontext(Booter(verdict, **options)))
    assert [finding for finding in rules.check(result.profile) if finding.is_error] == []
    return result


def text(result, name="profiles/web/cordis.patch.yml"):
    return result.profile.read(result.profile.layout.home / name).decode()


def notes(result):
    return {note.code: note for note in result.profile.notes}


def test_a_healthy_profile_is_not_changed_though_it_has_something_to_repair(tmp_path):
    profile = pretend.profile(tmp_path, ["otter"], '- id: otter\n  config: {folder: "X:\\tools"}\n')
    assert rescue(profile) == (profile, [], 1)


def test_what_the_rules_name_needs_no_boot_but_the_proof(tmp_path):
    result = rescue(pretend.profile(tmp_path, THIRTY, stale=bundle("stale", code=STALE)))
    assert (result.disabled, result.boots) == (["stale"], 1)
    assert (
        "noSuchName" in notes(result)["switched-off"].message and "enable stale" in notes(result)["switched-off"].hint
    )


@pytest.mark.parametrize("culprit", ["p0", "p1", "p14", "p29"])
def test_one_nameless_culprit_among_thirty_takes_at_most_seven_boots(tmp_path, culprit):
    result = rescue(pretend.profile(tmp_path, THIRTY), lambda on, _: [CRASH] if culprit in on else [])
    assert result.disabled == [culprit] and result.boots <= 7


def test_an_override_of_the_culprit_costs_one_more_boot_and_stays(tmp_path):
    patch = GOOD.replace("otter", "p14")
    result = rescue(pretend.profile(tmp_path, THIRTY, patch), lambda on, _: [CRASH] if "p14" in on else [])
    assert (result.disabled, text(result)) == (["p14"], patch) and result.boots <= 8


def test_all_that_one_log_names_goes_at_once_and_what_only_waited_stays(tmp_path):
    def verdict(on, _):
        broken = [fails(name) for name in ("a", "c") if name in on]
        return broken and [*broken, fails("b", kind=Kind.WAITING)]

    assert rescue(pretend.profile(tmp_path, "abcd"), verdict)[1:] == (["a", "c"], 2)


@pytest.mark.parametrize("fault", [CRASH, fails("b", "service 'lake' has been registered at <d>")])
def test_of_a_clashing_pair_one_stays(tmp_path, fault):
    result = rescue(pretend.profile(tmp_path, "abcde"), lambda on, _: [fault] if {"b", "d"} <= set(on) else [])
    assert result.disabled in (["b"], ["d"])
    assert fault is CRASH or "dshpm disable d" in notes(result)["switched-off"].hint


def test_a_provider_is_given_back_when_its_user_was_the_one_that_crashed(tmp_path):
    def verdict(on, _):
        return ([CRASH] if "lake" in on else [fails("duck", kind=Kind.WAITING)]) if "duck" in on else []

    result = rescue(pretend.profile(tmp_path, ["duck", "reed", "lake"]), verdict)
    assert result.disabled == ["duck"] and [note.plugin for note in result.profile.notes] == ["duck"]


def test_a_bad_value_goes_alone_and_the_plugin_stays_on(tmp_path):
    def verdict(_, profile):
        is_bad = profile.tree.row("otter").fields["config"].get("minutes") == "many"
        return [fails("otter", "invalid config: $.minutes expected number")] if is_bad else []

    original = "- id: otter\n  config:\n    minutes: many\n    colour: brown # Mine.\n"
    result = rescue(pretend.profile(tmp_path, patch=original, otter=bundle("otter", config="{minutes: 1}")), verdict)
    assert result.disabled == [] and text(result) == original.replace("many", "1")
    assert text(result, "profiles/web/cordis.patch.yml.before-rescue") == original
    assert "dshpm config set otter minutes VALUE" in notes(result)["taken-out"].hint


def test_an_override_that_is_not_the_cause_stays(tmp_path):
    result = rescue(pretend.profile(tmp_path, ["otter"], GOOD), lambda on, _: [fails("otter")] if on else [])
    assert result.disabled == ["otter"] and text(result) == GOOD


def test_an_override_that_no_log_names_is_found_among_the_others(tmp_path):
    def verdict(_, profile):
        return [CRASH] if "isolate" in profile.tree.row("timer").fields else []

    files = {"cordis.patch.yml": "- id: timer\n  isolate: {timer: true}\n- id: command-goal\n  disabled: true\n"}
    result = rescue(pretend.profile(tmp_path, ["otter"], GOOD, files), verdict)
    assert result.disabled == [] and text(result) == GOOD
    assert text(result, "cordis.patch.yml") == "- id: command-goal\n  disabled: true\n"


@pytest.mark.parametrize("bad", ["    legs: !!js nope.x\n", "  inject: [!!js nope]\n"], ids=["key", "field"])
def test_a_plugin_that_crashes_only_on_the_users_code_stays_on(tmp_path, bad):
    def verdict(on, profile):
        return [CRASH] if "p9" in on and b"nope" in profile.read(profile.layout.patch) else []

    good = "- id: p9\n  config:\n    minutes: 5\n"
    result = rescue(pretend.profile(tmp_path, THIRTY[:10], good + bad), verdict)
    assert (result.disabled, text(result)) == ([], good) and result.boots <= 8


def test_of_a_group_only_the_row_at_fault_goes(tmp_path):
    rows = "[{id: a, name: heron}, {id: b, name: ./own.mjs}, {id: c, name: stork}]"
    patch = f"- insert:\n    - {{id: birds, name: 'cordis:group', group: true, config: {rows}}}\n"
    birds = {name: plain(name) for name in ("heron", "stork")}
    profile = pretend.profile(tmp_path, patch=patch, files=OWN, **birds)
    result = rescue(profile, lambda _, now: [CRASH] if (row := now.tree.row("b")) and row.is_on else [])
    assert [result.profile.tree.row(name).is_on for name in "abc"] == [True, False, True]


def test_a_row_of_the_home_patch_file_goes_off_for_all_and_the_profiles_that_lose_it_are_named(tmp_path):
    files = {"cordis.patch.yml": "- insert: [{id: h, name: heron}]\n", "profiles/bare/package.json": "{}"}
    files |= {"profiles/work/package.json": "{}", **plugins.under("profiles/work/node_modules/heron", plain("heron"))}
    assert notes(rescue(pretend.profile(tmp_path, files=files)))["switched-off"].message.endswith("too: work")


def test_no_command_is_offered_for_a_row_that_has_no_id(tmp_path):
    result = rescue(pretend.profile(tmp_path, patch="- insert: [{name: ./gone.mjs}]\n"))
    assert "disabled: true" in text(result) and "delete 'disabled: true'" in notes(result)["switched-off"].hint


def test_a_dsh_that_broke_since_its_last_clean_start_is_blamed(tmp_path):
    booter = Booter(lambda *_: [fails("timer")])
    booter.boot_clean_again = lambda: setattr(booter, "hosts_rows", ["timer"])
    with pytest.raises(Refusal, match="the fault is in DSH itself"):
        run.rescue(pretend.profile(tmp_path, ["otter"]), lambda _: nullcontext(booter))


def test_a_needed_row_is_switched_on_again_and_a_plugin_that_switches_one_off_goes(tmp_path):
    rough = bundle("rough", patch="- id: webserver\n  disabled: true\n")
    result = rescue(pretend.profile(tmp_path, ["otter"], GOOD + "- id: tools\n  disabled: true\n", rough=rough))
    assert (result.disabled, text(result), result.boots) == (["rough"], GOOD, 1)


def test_a_row_with_a_taken_id_gets_its_own_and_keeps_its_config(tmp_path):
    rows = "- insert:\n    - {id: otter, name: heron}\n- id: otter\n  config: {legs: 2}\n"
    result = rescue(pretend.profile(tmp_path, ["otter"], rows, heron=plain("heron")))
    assert result.disabled == [] and result.profile.tree.row("otter-2").fields["config"] == {"legs": 2}
    assert "row-renamed" in notes(result)


@pytest.mark.parametrize(
    "broken",
    [
        GOOD + "- id: [oops\n",
        GOOD + "- id: timer\n  id: again\n",
        GOOD + "- just a string\n",
        GOOD + "- insert: 5\n",
        GOOD + "---\n",
        GOOD + "<<<<<<< HEAD\n",
    ],
)
def test_of_a_broken_patch_file_the_good_items_stay_and_the_original_is_kept(tmp_path, broken):
    result = rescue(pretend.profile(tmp_path, ["otter"], broken))
    assert text(result) == GOOD and text(result, "profiles/web/cordis.patch.yml.before-rescue") == broken
    assert notes(result)["file-replaced"].hint.endswith("cordis.patch.yml.before-rescue")


@pytest.mark.parametrize("second", ["    - id: b\n      name: !oops b\n", "    - id: b\n      name: [\n"])
def test_tabs_become_spaces_and_of_a_broken_insert_the_good_rows_stay(tmp_path, second):
    rows = "- insert:\n    - id: heron\n      name: heron\n"
    broken = rows + second + "- id: heron\n\tconfig:\n\t\tlegs: 2\n"
    result = rescue(pretend.profile(tmp_path, patch=broken, heron=plain("heron")))
    assert text(result) == rows + "- id: heron\n  config:\n    legs: 2\n"


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("", "      config:\n        n: !js 1 + 1\n"),
        ("      config: {n: 1}\n", "      config:\n        n: 2\n\n        m: 3\n"),
        ("      config:\n        名字: 苍鹭\n", "       n: 2\n"),
    ],
    ids=["tag", "twice", "indent"],
)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_key_that_does_not_parse_goes_alone(tmp_path, good, bad, encoding, end):
    row = "- insert:\n    - id: heron\n      name: heron\n" + good
    broken = (row + bad).replace("\n", end).encode(encoding)
    assert text(rescue(pretend.profile(tmp_path, patch=broken, heron=plain("heron")))) == row.replace("\n", end)


def test_a_plugin_whose_row_cannot_be_saved_is_named(tmp_path):
    profile = pretend.profile(tmp_path, patch="- insert: [{id: h, name: heron\n", heron=plain("heron"))
    result = rescue(profile.with_manifest(profile.manifest.depend("heron", "1.0.0")))
    assert result.disabled == ["heron"] and "dshpm enable heron" in notes(result)["switched-off"].hint


def test_a_second_row_of_a_plugin_goes_alone(tmp_path):
    lake = plain("lake", code="export function apply(ctx) { ctx.provide('lake', {}) }")
    rows = "- insert:\n    - {id: one, name: lake}\n    - {id: two, name: lake}\n"
    result = rescue(pretend.profile(tmp_path, patch=rows, lake=lake))
    assert result.disabled == [] and [result.profile.tree.row(name).is_on for name in ("one", "two")] == [True, False]


def test_an_earlier_original_is_not_overwritten(tmp_path):
    files = {"profiles/web/cordis.patch.yml.before-rescue": "earlier"}
    result = rescue(pretend.profile(tmp_path, patch="{{{", files=files))
    assert text(result, "profiles/web/cordis.patch.yml.before-rescue") == "earlier"
    assert text(result, "profiles/web/cordis.patch.yml.before-rescue-2") == "{{{"


@pytest.mark.parametrize("damage", [lambda good: good[:-12], lambda good: good.replace('"private":', "private")])
def test_a_broken_manifest_is_rebuilt_from_its_text_and_the_lock_file(tmp_path, damage):
    lock = "importers:\n  .:\n    dependencies:\n      otter: {specifier: ^1.0.0, version: 1.0.0}\n"
    good = pretend.profile(tmp_path, ["otter", "heron"]).manifest_file.data.decode()
    files = {"profiles/web/package.json": damage(good), "profiles/web/pnpm-lock.yaml": lock}
    manifest = rescue(pretend.profile(tmp_path, files=files)).profile.manifest
    assert manifest.bundles == json.loads(good)["dsh"]["profile"]["bundles"] and manifest.specs == {"otter": "^1.0.0"}


@pytest.mark.parametrize(
    ("name", "broken", "saved"),
    [
        ("settings.yaml", "ui: {theme: dark}\npond: [hunter2\nz: {a: 1}\n", "ui: {theme: dark}\nz: {a: 1}\n"),
        ("settings.yaml", "- hunter2\n", "{}\n"),
        (".credentials.yaml", "version: 1\nrefs:\n  A_KEY: hunter2\n", 'A_KEY: "hunter2"\n'),
        (".credentials.yaml", "A_KEY: hunter2\nB_KEY: ''\nC_KEY: 5\n", "A_KEY: hunter2\n"),
        (".credentials.yaml", "A_KEY: hunter2\nB_KEY: 'open\n", 'A_KEY: "hunter2"\n'),
    ],
)
def test_of_the_settings_and_credentials_what_dsh_can_read_stays(tmp_path, name, broken, saved):
    profile = pretend.profile(tmp_path, files={name: broken}, version=OLD)
    (tmp_path / name).chmod(0o600)
    result = rescue(profile)
    assert (text(result, name), text(result, f"{name}.before-rescue")) == (saved, broken)
    assert "hunter2" not in str(result.profile.notes)


def test_a_variable_that_dsh_forbids_leaves_the_env_file(tmp_path):
    def verdict(_, profile):
        cause = f'{tmp_path / ".env"} sets "PATH", which only the launching environment may set'
        return [Fault(Kind.CRASHED, "", "", cause, True)] if b"PATH" in profile.read(tmp_path / ".env") else []

    assert text(rescue(pretend.profile(tmp_path, files={".env": "A=1\nPATH=/x\n"}), verdict), ".env") == "A=1\n"


@pytest.mark.parametrize(("cause", "disabled"), [("401: invalid API key", []), ("the API key is missing", ["otter"])])
def test_a_plugin_that_rejects_the_stand_in_credentials_stays_on(tmp_path, cause, disabled):
    profile = pretend.profile(tmp_path, ["otter"], files={".env": "POND_API_KEY=hunter2\n"})
    result = rescue(profile, lambda on, _: [fails("otter", cause)] if on else [])
    assert result.disabled == disabled and bool(result.profile.edits) == bool(disabled)


def test_a_fault_that_nothing_of_the_users_explains_is_refused(tmp_path):
    profile = pretend.profile(tmp_path, ["otter"], GOOD)
    with pytest.raises(Refusal, match="even with every plugin and override left out"):
        rescue(profile, lambda *_: [CRASH])
    with pytest.raises(Refusal, match="the fault is in DSH itself"):
        rescue(profile, lambda *_: [fails("timer")], hosts_rows=["timer"])


def test_every_recorded_broken_profile_comes_out_with_no_error(tmp_path, shared_data):
    for name in ("host-cases.json", "code-cases.json"):
        for case in json.loads((shared_data / name).read_bytes()):
            home = plugins.write(tmp_path / name / case["name"], pretend.files_of(case))
            for version, seen in case["observed"].items():
                result = rescue(open_profile(home, version))
                assert seen["boot"] != "ok" or not result.profile.edits, (case["name"], version)


def test_a_server_with_a_bad_value_is_switched_off_and_keeps_its_command_line(tmp_path):
    config = "{serverName: files, transport: stdio, command: files-mcp, args: --read-only}"
    patch = f"- insert:\n  - id: mcp-files\n    name: '@deepseek-ai/dsh-mcp-client'\n    config: {config}\n"
    assert text(rescue(pretend.profile(tmp_path, patch=patch))) == patch + "    disabled: true\n"
