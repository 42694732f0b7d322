"""The logs are recorded from DSH 0.1.0-rc.8 (old) and 0.2.1-rc.2 (new), with shorter stacks."""

import json
from pathlib import Path

import pytest
from support import pretend
from support.plugins import bundle

from dsh_pm.trial import blame, boot_log, runs, scratch, start
from dsh_pm.trial.boot_log import Kind
from dsh_pm.trial.start import Start

LOGS = Path(__file__).parents[1] / "fixtures" / "boot_logs"


def read(name, is_up=False, more=""):
    return boot_log.read(
        Start(is_up, (LOGS / f"{name}.log").read_text(encoding="utf-8") + more, status=None if is_up else 1)
    )


@pytest.mark.parametrize(
    ("log", "kind", "name", "ending"),
    [
        ("new-port", Kind.FAILED, "webserver", "invalid config: - $.port expected number but got eighty (at port)"),
        ("old-two", Kind.FAILED, "webserver", "invalid config: - $.port expected number but got eighty (at port)"),
        ("new-tools", Kind.WAITING, "agent-loop", "tools"),
        ("old-pending", Kind.WAITING, "duck", "(waiting for service: lake)"),
        ("old-import", Kind.FAILED, "stale", "does not provide an export named 'nope'"),
        ("new-late", Kind.CRASHED, "late", "Error: late boom"),
        ("old-late", Kind.CRASHED, "late", "Error: late boom"),
        ("new-yaml", Kind.CRASHED, "", "within a flow collection (2:1)"),
        ("old-dup", Kind.CRASHED, "", "duplicate loader entry id: x"),
    ],
)
def test_what_ended_dsh_comes_first_with_its_whole_cause(log, kind, name, ending):
    first = read(log)[0]
    assert (first.kind, first.row or first.module, first.is_fatal) == (kind, name, True)
    assert first.cause.endswith(ending)


def test_a_skipped_bundle_and_an_optional_row_did_not_end_dsh():
    found = {each.key: (each.kind, each.is_fatal) for each in read("new-port")}
    assert (found["old"], found["thrower"]) == ((Kind.SKIPPED, False), (Kind.FAILED, False))


def test_an_older_host_names_every_row_that_failed():
    assert [(each.row, each.cause[-16:]) for each in read("old-two")][1:] == [("thrower", "boom second line")]


def test_the_warnings_of_a_host_that_is_up_are_read_and_a_plugins_own_log_is_not():
    found = {each.row: each.cause for each in read("new-degraded", True, "diarist (v1.0.0): ready\n")}
    assert list(found) == ["workspace-controller", "office-to-pdf", "thrower", "stale"]
    assert found["thrower"] == "Error: boom second line"
    assert "stale/index.js:1: SyntaxError: " in found["stale"] and found["stale"].endswith("named 'nope'")


@pytest.mark.parametrize(
    ("more", "name", "cause"),
    [((LOGS / "new-late.log").read_text(encoding="utf-8"), "late", "late boom"), ("", "", "exit code 1")],
)
def test_a_crash_after_the_warnings_is_not_blamed_on_them(more, name, cause):
    first = read("new-degraded", more=more)[0]
    assert (first.kind, first.module) == (Kind.CRASHED, name) and first.cause.endswith(cause)


def test_a_hang_names_the_rows_that_were_still_loading():
    (found,) = boot_log.read(Start(False, "", 5, loading={"slow": "dsh-slow"}))
    assert (found.kind, found.row) == (Kind.HUNG, "slow") and "5 s" in found.cause


def test_a_trial_gets_the_shape_of_the_secrets_and_no_value(tmp_path):
    profile = pretend.profile(tmp_path / "real", files={"settings.yaml": "pond: {depth: hunter2}\n"})
    _, credentials, env = profile.layout.private_files
    copy = pretend.profile(tmp_path / "copy").layout
    text = b"version: 1\nrefs: {A: hunter2, B: '', C: 1234}\nrecords: {a/b: {kind: api-key, key: hunter2}}\n"
    assert json.loads(scratch.for_trial(credentials, text, copy)) == {
        "version": 1,
        "refs": {"A": scratch.STAND_IN, "B": "", "C": 0},
        "records": {"a/b": {"kind": "api-key", "key": scratch.STAND_IN}},
    }
    assert scratch.for_trial(credentials, b"A: 'hunter2\nB: [x1", copy) == b"A: 'xxxxxxx\nB: [xx"
    assert scratch.for_trial(env, b"PORT=80\nPOND_TOKEN='a b'\n", copy) == b"PORT=80\nPOND_TOKEN=dshpm-stand-in\n"
    assert b"hunter2" not in scratch.for_trial(env, b'A_TOKEN=`x\nhunter2`\nB_TOKEN="hunter2\n', copy)
    assert scratch.masked(profile, "expected number but got hunter2.") == ["expected number but got ***."]


@pytest.mark.parametrize(("log", "service"), [("new-tools", "tools"), ("old-pending", "lake")])
def test_a_waiting_row_carries_the_services_that_it_lacks(log, service):
    assert read(log)[0].services == (service,)


def test_a_plugins_log_after_a_waiting_row_names_no_service():
    log = "dsh: warning: 1 entry did not activate\nduck (duck): pending (waiting for service: lake)\npond: tools\n"
    assert boot_log.read(Start(True, log))[0].services == ("lake",)


def test_a_bom_does_not_let_the_first_secret_of_an_env_file_into_a_trial(tmp_path):
    copy = pretend.profile(tmp_path / "copy").layout
    given = scratch.for_trial(tmp_path / "real" / ".env", "POND_TOKEN=hunter2\r\nPORT=80\r\n".encode("utf-8-sig"), copy)
    assert given == "POND_TOKEN=dshpm-stand-in\r\nPORT=80\r\n".encode("utf-8-sig")


def test_the_output_of_a_start_is_masked_with_the_secrets_that_only_a_schema_marks(tmp_path):
    code = "export const Config = z.object({ phrase: z.string().role('secret'), color: z.string() })"
    patch = "- id: pond\n  config: {phrase: open sesame please, color: light green}\n"
    profile = pretend.profile(tmp_path, patch=patch, pond=bundle("pond", code=code))
    printed = "Error: open sesame please is not light green"
    assert scratch.masked(profile, printed) == ["Error: *** is not light green"]


@pytest.mark.parametrize("opening", ["Error: ", 'dsh: skipping profile bundle "pond": ', ""])
def test_no_cut_of_a_long_cause_shows_a_part_of_a_secret(tmp_path, opening):
    secret = "Zq8Lm3xPw91K" * 25
    profile = pretend.profile(tmp_path, patch=f"- id: pond\n  config: {{apiKey: {secret}}}\n", pond=bundle("pond"))
    for message in ("x" * 1900 + f" {secret} " + "y" * 500, f"{secret} " * 40):
        faults = boot_log.read(Start(False, f"{opening}{message}\n", status=1))
        causes = runs._printable(profile, [fault.cause for fault in faults])
        assert "***" in "".join(causes)
        for cause in causes:
            assert "Zq8" not in cause and len(cause) <= 2000


def test_a_token_in_a_logged_address_is_masked_to_its_end(tmp_path):
    layout = pretend.profile(tmp_path).layout
    log = tmp_path / "boot.log"
    log.write_bytes(b"Error: GET /?access_token=eyJh.eyJz.c2ln&a=1 failed")
    assert start._as_in_real_home(log, layout, layout) == "Error: GET /?access_token=***&a=1 failed"


ODD_ROWS = (
    "- insert: [{id: own, name: ./own.mjs}, {id: my row, name: heron}, {name: ./我的 文件.mjs}]\n"
    "- insert: [{name: stork}, {id: healthy, name: stork}]\n"
)
ODD_ENTRIES = (
    "own ({folder}/own.mjs): Error: boom",
    "my row (heron): Error: boom",
    "{random}0 ({folder}/%E6%88%91%E7%9A%84%20%E6%96%87%E4%BB%B6.mjs): Error: boom",
    "{random}1 (stork): Error: boom",
)


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("dsh: warning: 4 entries did not activate\n", "{}\nIt could not open (ENOENT): a file\n"),
        ("", "  Error: failed to apply loader entry {}\n"),
    ],
    ids=["new", "old"],
)
def test_a_row_is_found_whatever_its_name_and_is_the_same_in_the_next_start(tmp_path, heading, line):
    profile = pretend.profile(tmp_path / "John Doe (家)", patch=ODD_ROWS)
    # Unlike Python, Node leaves brackets in a URL as they are.
    folder = profile.layout.folder.as_uri().replace("%28", "(").replace("%29", ")")

    def faults(random):
        lines = [line.format(entry.format(folder=folder, random=random)) for entry in ODD_ENTRIES]
        (tmp_path / "boot.log").write_text(heading + "".join(lines), encoding="utf-8")
        output = start._as_in_real_home(tmp_path / "boot.log", profile.layout, profile.layout)
        return [fault for fault in runs._read_faults(profile, Start(False, output, status=1)) if fault.row]

    first = faults("8170615")
    assert [blame.row_of(profile, fault) for fault in first] == list(profile.tree.rows[-5:-1])
    assert first == faults("da7a609")


def test_the_report_of_a_dsh_that_died_may_have_spaces_in_names():
    failed = "  my row\n    Package: C:\\Users\\John Doe\\own.mjs\n    Error: boom\n"
    waiting = "  Plugin    Missing services\n  my duck   lake\n  acp (required)  lake, sea\n"
    faults = boot_log.read(Start(False, f"{failed}\n{waiting}", status=1))
    assert [(fault.row, fault.services) for fault in faults] == [
        ("acp", ("lake", "sea")),
        ("my row", ()),
        ("my duck", ("lake",)),
    ]


def test_the_default_trial_gets_no_original_that_a_rescue_kept(tmp_path):
    files = {"profiles/web/cordis.patch.yml.before-rescue": "token: hunter2", "profiles/web/own.mjs": ""}
    copy = scratch.layout_in(tmp_path / "scratch", "web")
    scratch.fill(pretend.profile(tmp_path / "home", files=files), copy, is_sealed=True)
    assert (copy.folder / "own.mjs").exists() and not list(copy.folder.glob("*.before-rescue"))
