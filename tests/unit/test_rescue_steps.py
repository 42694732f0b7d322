"""What rescue does with each kind of fault. A function stands in for the boot."""

import json
import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from support import plugins, pretend
from support.plugins import bundle, plain
from support.pretend import CRASH, Booter, fails
from support.profiles import open_profile

from dsh_pm.checks import rules
from dsh_pm.formats import yaml_document
from dsh_pm.operations import rescue as rescue_operation
from dsh_pm.operations.session import Options, Session
from dsh_pm.repair import by_rules
from dsh_pm.repair.rescue import Rescuer, by_reading
from dsh_pm.trial import runs
from dsh_pm.trial.boot_log import Doubt, Fault, Kind

OLD = "0.1.0-rc.8"
THIRTY = [f"p{n}" for n in range(30)]
STALE = "import { noSuchName } from '@deepseek-ai/cordis'\nexport function apply() {}"
OWN = {"profiles/web/own.mjs": "export function apply() {}"}
GOOD = "# Keep me.\n- id: otter\n  config: {minutes: 5}\n"


def as_the_rules_say(profile):
    """A start that fails, naming no plugin, on whatever the rules prove."""
    faults = []
    for finding in by_rules.proven(profile):
        cause = finding.message
        if finding.at and finding.at.file in profile.layout.private_files:
            # DSH names the file and the key.
            line = profile.read(finding.at.file).decode().split("\n")[(finding.at.line or 1) - 1]
            cause = f'{finding.at.file} sets "{re.match("[A-Z_]*", line)[0]}"'
        faults.append(CRASH._replace(cause=cause))
    return faults


def attempt(profile, verdict=lambda on, profile: [], in_copy=None, **options):
    """`verdict` is that of a real start, and `in_copy` that of a trial, where it differs."""
    real = Booter(profile, lambda on, now: as_the_rules_say(now) or verdict(on, now), is_real=True, **options)
    copy = Booter(profile, in_copy or real.verdict)
    applied = [profile]
    result = Rescuer(real, copy, applied.append).rescue(real.faults(profile))
    assert applied[-1] is result.profile
    return SimpleNamespace(**result._asdict(), starts=real.count, trials=copy.count, changes=len(applied) - 1)


def rescue(profile, verdict=lambda on, profile: [], **options):
    result = attempt(profile, verdict, **options)
    assert result.verdict == "starts"
    assert [finding for finding in rules.check(result.profile) if finding.is_error] == []
    return result


def text(result, name="profiles/web/cordis.patch.yml"):
    return result.profile.read(result.profile.layout.home / name).decode()


def notes(result):
    return {
        note.code: note for note in (*result.profile.notes, *result.profile.switched_off.values(), *result.findings)
    }


def test_a_healthy_profile_is_not_changed_though_it_has_something_to_repair(tmp_path):
    profile = pretend.profile(tmp_path, ["otter"], '- id: otter\n  config: {folder: "X:\\tools"}\n')
    result = rescue(profile)
    assert (result.profile, result.starts, result.changes) == (profile, 1, 0)


def test_what_the_rules_name_needs_no_search(tmp_path):
    result = rescue(pretend.profile(tmp_path, THIRTY, stale=bundle("stale", code=STALE)))
    assert (result.disabled, result.trials, result.changes) == (["stale"], 0, 1)
    assert (
        "noSuchName" in notes(result)["switched-off"].message and "enable stale" in notes(result)["switched-off"].hint
    )


@pytest.mark.parametrize("culprit", ["p0", "p1", "p14", "p29"])
def test_one_nameless_culprit_among_thirty_is_searched_for_in_a_copy(tmp_path, culprit):
    result = rescue(pretend.profile(tmp_path, THIRTY), lambda on, _: [CRASH] if culprit in on else [])
    assert result.disabled == [culprit] and result.trials <= 6 and result.starts == 3


def test_an_override_of_the_culprit_costs_one_more_boot_and_stays(tmp_path):
    patch = GOOD.replace("otter", "p14")
    result = rescue(pretend.profile(tmp_path, THIRTY, patch), lambda on, _: [CRASH] if "p14" in on else [])
    assert (result.disabled, text(result)) == (["p14"], patch) and result.trials <= 7


def test_all_that_one_log_names_goes_at_once_and_what_only_waited_stays(tmp_path):
    def verdict(on, _):
        broken = [fails(name) for name in ("a", "c") if name in on]
        return broken and [*broken, fails("b", kind=Kind.WAITING)]

    result = rescue(pretend.profile(tmp_path, "abcd"), verdict)
    assert (result.disabled, result.starts, result.trials) == (["a", "c"], 3, 0)


@pytest.mark.parametrize("fault", [CRASH, fails("b", "service 'lake' has been registered at <d>")])
def test_of_a_clashing_pair_one_stays(tmp_path, fault):
    result = rescue(pretend.profile(tmp_path, "abcde"), lambda on, _: [fault] if {"b", "d"} <= set(on) else [])
    assert result.disabled in (["b"], ["d"])
    assert fault is CRASH or "dshpm disable d" in notes(result)["switched-off"].hint


def test_a_provider_is_given_back_when_its_user_was_the_one_that_crashed(tmp_path):
    def verdict(on, _):
        return ([CRASH] if "lake" in on else [fails("duck", kind=Kind.WAITING)]) if "duck" in on else []

    result = rescue(pretend.profile(tmp_path, ["duck", "reed", "lake"]), verdict)
    assert result.disabled == ["duck"] and list(result.profile.switched_off) == ["duck"] and not result.profile.notes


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
    assert (result.disabled, text(result)) == ([], good) and result.trials <= 8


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
    profile = pretend.profile(tmp_path, ["otter"])
    booter = Booter(profile, lambda *_: [fails("timer")])
    booter.boot_clean_again = lambda: booter._clean["broken"].append("timer")
    result = Rescuer(booter, booter, None, edits_private_files=False).rescue(booter.faults(profile))
    assert result.profile is profile and "the fault is in DSH itself" in result.findings[0].message


def test_a_needed_row_is_switched_on_again_and_a_plugin_that_switches_one_off_goes(tmp_path):
    rough = bundle("rough", patch="- id: webserver\n  disabled: true\n")
    result = rescue(pretend.profile(tmp_path, ["otter"], GOOD + "- id: tools\n  disabled: true\n", rough=rough))
    assert (result.disabled, text(result), result.trials) == (["rough"], GOOD, 0)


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


def test_a_tab_does_not_take_a_key_out_of_its_config(tmp_path):
    broken = "- id: otter\n  config:\n\tlegs: 4\n- name: [\n"
    assert text(rescue(pretend.profile(tmp_path, ["otter"], broken))) == "- id: otter\n  config:\n    legs: 4\n"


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
        (".credentials.yaml", "A_KEY: hunter2\n\tB_KEY: [\nC_KEY: x\n", "A_KEY: hunter2\nC_KEY: x\n"),
        (".credentials.yaml", "A_KEY: hunter2\nB_KEY: ''\nC_KEY: 5\n", "A_KEY: hunter2\n"),
        (".credentials.yaml", "A_KEY: hunter2\nB_KEY: 'open\nC_KEY: x # Mine.\n", "A_KEY: hunter2\nC_KEY: x # Mine.\n"),
    ],
)
def test_of_the_settings_and_credentials_what_dsh_can_read_stays(tmp_path, name, broken, saved):
    profile = pretend.profile(tmp_path, files={name: broken}, version=OLD)
    (tmp_path / name).chmod(0o600)
    assert by_reading(profile).profile is profile
    result = rescue(profile)
    assert (text(result, name), text(result, f"{name}.before-rescue")) == (saved, broken)
    assert "hunter2" not in str(result.profile.notes)


@pytest.mark.parametrize(("value", "told"), [("hunter2", "No line is removed"), ("'open", "replaced: 3.")])
def test_a_tab_in_the_credentials_costs_no_other_key(tmp_path, value, told):
    others = "  B_KEY: b\n  C_KEY: c\n"
    profile = pretend.profile(tmp_path, files={".credentials.yaml": f"version: 1\nrefs:\n\tA_KEY: {value}\n{others}"})
    (tmp_path / ".credentials.yaml").chmod(0o600)
    result = rescue(profile)
    assert text(result, ".credentials.yaml").endswith(others) and told in notes(result)["file-replaced"].hint


def test_a_rescue_keeps_a_tab_inside_a_text_and_names_the_lines_that_it_changed(tmp_path):
    broken = "- id: otter\n  config:\n\tlegs: 4\n    text: |\n      all:\n      \tmake\n- name: [\n"
    result = rescue(pretend.profile(tmp_path, ["otter"], broken))
    assert text(result) == broken.replace("\tlegs", "    legs").removesuffix("- name: [\n")
    assert re.findall(r": (\d+)\.", notes(result)["file-replaced"].hint) == ["7", "3"]


def test_a_variable_that_dsh_forbids_leaves_the_env_file(tmp_path):
    def verdict(_, profile):
        cause = f'{tmp_path / ".env"} sets "PATH", which only the launching environment may set'
        return [Fault(Kind.CRASHED, "", "", cause, True)] if b"PATH" in profile.read(tmp_path / ".env") else []

    assert text(rescue(pretend.profile(tmp_path, files={".env": "A=1\nPATH=/x\n"}), verdict), ".env") == "A=1\n"


def test_where_the_copy_fails_in_another_way_the_real_home_is_searched(tmp_path):
    def in_copy(on, _):
        return [CRASH._replace(cause="no config file")] if "p2" in on else []

    result = rescue(pretend.profile(tmp_path, THIRTY), lambda on, _: [CRASH] if "p9" in on else [], in_copy=in_copy)
    assert (result.disabled, result.trials, result.changes) == (["p9"], 1, 1)


def test_where_no_copy_can_be_made_the_real_home_is_searched(tmp_path):
    def in_copy(*_):
        raise PermissionError(13, "another program has locked a file")

    result = rescue(pretend.profile(tmp_path, "abc"), lambda on, _: [CRASH] if "b" in on else [], in_copy=in_copy)
    assert result.disabled == ["b"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_rescue_that_is_cut_short_takes_its_guess_back(tmp_path, monkeypatch, error):
    settings = tmp_path / "home" / "settings.yaml"
    original = "ui: {theme: dark}\n"
    pretend.profile(settings.parent, files={settings.name: original}, version=OLD)

    def verdict(*_):
        if settings.read_text(encoding="utf-8") != original:
            raise error
        return [CRASH._replace(cause=f"cannot watch {settings}")]

    def witness(profile, cwd=None):
        return nullcontext(Booter(profile, verdict, is_real=bool(cwd)))

    monkeypatch.setattr(runs, "obstacle", lambda profile: None)
    monkeypatch.setattr(runs, "real_starts", witness)
    monkeypatch.setattr(runs, "trials", witness)
    env = {"DSH_HOME": str(settings.parent), "DSHPM_CACHE_DIR": str(tmp_path / "cache")}
    with Session(Options(env=env, cwd=tmp_path, dsh_version=OLD)) as session, pytest.raises(error):
        rescue_operation.rescue(session)
    assert settings.read_text(encoding="utf-8") == original and not session.has_changed


def test_a_plugin_that_only_a_reading_blames_stays_on(tmp_path):
    profile = pretend.profile(tmp_path, ["otter"], stale=bundle("stale", code=STALE))
    real = Booter(profile, lambda on, _: [fails("otter")] if "otter" in on else [], is_real=True)
    assert Rescuer(real, Booter(profile), lambda _: None).rescue(real.faults(profile)).disabled == ["otter"]


def test_a_real_start_that_cannot_tell_changes_nothing_and_is_an_error(tmp_path):
    fault = fails("otter", "EADDRINUSE")._replace(doubt=Doubt("DSH holds that port", "otter"))
    result = attempt(pretend.profile(tmp_path, ["otter"]), lambda on, _: [fault] if on else [])
    assert (result.verdict, result.changes) == ("unknown", 0)
    assert [(finding.is_error, finding.plugin) for finding in result.findings] == [(True, None)]


def test_a_fault_that_nothing_of_the_users_explains_is_named_and_nothing_changes(tmp_path):
    profile = pretend.profile(tmp_path, ["otter"], GOOD)
    result = attempt(profile, lambda *_: [CRASH])
    assert (result.verdict, result.changes) == ("fails", 0) and "exit code 3" in result.findings[0].message
    result = attempt(profile, lambda *_: [fails("timer")], hosts_rows=["timer"])
    assert result.changes == 0 and "the fault is in DSH itself" in result.findings[0].message


def test_an_edit_that_does_not_help_is_taken_back(tmp_path):
    profile = pretend.profile(tmp_path, files={"settings.yaml": "ui: {theme: dark}\n"}, version=OLD)
    result = attempt(profile, lambda *_: [CRASH._replace(cause=f"cannot watch {tmp_path / 'settings.yaml'}")])
    assert result.changes > 1 and result.profile is profile and result.verdict == "fails"


@pytest.mark.parametrize(
    "row",
    [
        "{id: rN, name: ./gone-N.mjs}",
        "{id: rN, name: gone-N}",
        "{id: rN, name: '@deepseek-ai/dsh-mcp-client', config: {serverName: sN, transport: stdio, command: 5}}",
    ],
)
def test_many_broken_rows_take_no_more_passes_over_the_file_than_a_few(tmp_path, monkeypatch, row):
    def passes(count):
        patch = "".join(f"- insert:\n    - {row.replace('N,', f'{n},').replace('-N', f'-{n}')}\n" for n in range(count))
        sizes = []
        with monkeypatch.context() as patched:
            parse = yaml_document.Document.__init__
            patched.setattr(
                yaml_document.Document, "__init__", lambda self, text: sizes.append(len(text)) or parse(self, text)
            )
            result = rescue(pretend.profile(tmp_path / str(count), patch=patch))
        assert text(result).count("disabled: true") == count
        return sum(size >= len(patch) for size in sizes)

    assert passes(40) <= passes(10) + 1


def test_wrong_values_in_several_rows_go_and_the_rest_of_each_config_stays(tmp_path):
    web = "- id: tool-web\n  disabled: false\n  config:\n    searchMaxResults: 3 # Mine.\n"
    jobs = "- id: tool-jobs\n  disabled: false\n  config:\n    waitTimeoutMs: 5\n"
    patch = web + "    fetchTimeoutMs: soon\n" + jobs + "    maxWaitTimeoutMs: never\n"
    result = rescue(pretend.profile(tmp_path, patch=patch, version=OLD))
    assert text(result) == web + jobs


def test_every_recorded_broken_profile_comes_out_with_no_error(tmp_path, shared_data):
    for name in ("host-cases.json", "code-cases.json"):
        for case in json.loads((shared_data / name).read_bytes()):
            home = plugins.write(tmp_path / name / case["name"], pretend.files_of(case))
            for version, seen in case["observed"].items():
                result = by_reading(open_profile(home, version))
                errors = [finding for finding in rules.check(result.profile) if finding.is_error]
                assert all(finding.at.file in result.profile.layout.private_files for finding in errors)
                assert seen["boot"] != "ok" or not result.profile.edits, (case["name"], version)


def test_a_server_with_a_bad_value_is_switched_off_and_keeps_its_command_line(tmp_path):
    config = "{serverName: files, transport: stdio, command: files-mcp, args: --read-only}"
    patch = f"- insert:\n  - id: mcp-files\n    name: '@deepseek-ai/dsh-mcp-client'\n    config: {config}\n"
    assert text(rescue(pretend.profile(tmp_path, patch=patch))) == patch + "    disabled: true\n"


def broken_code(count):
    return {f"p{n}": bundle(f"p{n}", code=STALE) for n in range(count)}


def broken_patch_files(count):
    return {f"p{n}": bundle(f"p{n}", patch="- a: [") for n in range(count)}


def bundles_that_share_ids(count):
    return {f"p{n}": bundle(f"p{n}", row=f"r{n // 2}") for n in range(2 * count)}


def rows_that_share_ids(count, second="b"):
    files = {}
    patch = ""
    for n in range(count):
        for module in (f"a{n}.mjs", f"{second}{n}.mjs"):
            files[f"profiles/web/{module}"] = "export function apply() {}"
            patch += f"- insert:\n    - id: r{n} # Mine.\n      name: ./{module}\n"
    return {"files": files, "patch": patch}


def rows_inserted_twice(count):
    return rows_that_share_ids(count, second="a")


@pytest.mark.parametrize(
    "faults", [broken_code, broken_patch_files, bundles_that_share_ids, rows_that_share_ids, rows_inserted_twice]
)
def test_many_faults_of_one_kind_take_no_more_edits_than_a_few_and_keep_comments(tmp_path, monkeypatch, faults):
    def edits(count):
        before = pretend.profile(tmp_path / str(count), **faults(count))
        written = []
        write = type(before).write
        with monkeypatch.context() as patched:
            patched.setattr(type(before), "write", lambda *args: written.append(args) or write(*args))
            after = by_rules.repair(before)
        assert by_rules.proven(before) and not by_rules.proven(after)
        assert after.read(after.layout.patch).count(b"#") == before.read(before.layout.patch).count(b"#")
        return len(written)

    assert 0 < edits(12) <= edits(3)
