import os
import subprocess
import sys

import pytest
from support import pretend
from support.plugins import bundle
from support.pretend import CRASH, Booter, fails

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.trial import doubts
from dsh_pm.trial import verdict as trial_verdict
from dsh_pm.trial.boot_log import Doubt, Kind
from dsh_pm.trial.start import Site, Start

NAMES = [f"p{n}" for n in range(16)]


def groups(tmp_path, verdict, names=NAMES):
    booter = Booter(pretend.profile(tmp_path, names), lambda on, _: verdict(on))
    return [group for group, _ in trial_verdict.breaking_groups(booter)], booter.count


@pytest.mark.parametrize("culprit", ["p0", "p9", "p15"])
def test_one_nameless_culprit_among_sixteen_takes_about_log_n_boots(tmp_path, culprit):
    found, boots = groups(tmp_path, lambda on: [CRASH] if culprit in on else [])
    assert found == [[culprit]] and boots <= 8


def test_a_culprit_that_the_log_names_needs_no_search(tmp_path):
    assert groups(tmp_path, lambda on: [fails("p9")] if "p9" in on else []) == ([["p9"]], 3)


def test_a_pair_is_found_whichever_of_the_two_fails(tmp_path):
    def verdict(on):
        return [fails("p3" if len(on) % 2 else "p12", "already registered")] if {"p3", "p12"} <= set(on) else []

    assert [sorted(group) for group in groups(tmp_path, verdict)[0]] == [["p12", "p3"]]


def test_the_plugin_that_throws_is_blamed_and_not_the_one_that_it_waited_for(tmp_path):
    def verdict(on):
        return [fails("duck", kind=Kind.FAILED if "lake" in on else Kind.WAITING)] if "duck" in on else []

    assert groups(tmp_path, verdict, ["duck", "lake", "reed"])[0] == [["lake", "duck"]]


def test_the_fault_that_ends_dsh_is_searched_for_and_not_a_skipped_plugin(tmp_path):
    def verdict(on):
        return [CRASH] * ("p7" in on) + [fails("p2", "incompatible", Kind.SKIPPED, False)] * ("p2" in on)

    assert groups(tmp_path, verdict)[0] == [["p7"], ["p2"]]
    found = trial_verdict.diagnose(Booter(pretend.profile(tmp_path, NAMES), lambda on, _: verdict(on)))
    assert [finding.plugin for finding in found.failures] == ["p7", "p2"]


def test_a_fault_that_stays_with_every_plugin_off_is_no_plugins(tmp_path):
    with pytest.raises(Refusal, match="even with every plugin off"):
        groups(tmp_path, lambda on: [CRASH])


def test_plugins_that_only_wait_for_a_row_that_fell_are_not_blamed(tmp_path):
    profile = pretend.profile(tmp_path, ["duck"], "- id: webserver\n  config: {port: eighty}\n")
    booter = Booter(profile, lambda *_: [fails("webserver", "invalid config"), fails("duck", kind=Kind.WAITING)])
    (found,) = trial_verdict.diagnose(booter).failures
    assert (found.plugin, found.at, booter.count) == (None, (profile.layout.patch, 2), 1)


def unsure(name):
    return fails(name)._replace(doubt=Doubt("a file is not in the copy", name))


def test_a_trial_that_cannot_tell_blames_nobody_and_is_no_success(tmp_path):
    result = trial_verdict.diagnose(
        Booter(pretend.profile(tmp_path, "ab"), lambda on, _: [unsure("a")] if "a" in on else [])
    )
    assert not result.failures and result.findings[0].is_error
    assert [(finding.code, finding.plugin, finding.at) for finding in result.findings] == [
        ("trial-unknown", None, None)
    ]


def test_a_plugin_that_cannot_be_judged_hides_no_real_fault(tmp_path):
    def verdict(on, _):
        return [unsure("a")] if "a" in on else [fails("b")] if "b" in on else []

    result = trial_verdict.diagnose(Booter(pretend.profile(tmp_path, "ab"), verdict))
    assert [finding.plugin for finding in result.failures] == ["b"]


@pytest.mark.parametrize(("service", "expected"), [("lake", "trial-unknown"), ("sea", "boot-failed")])
def test_waiting_is_no_fault_if_a_plugin_that_was_left_out_may_have_the_service(tmp_path, service, expected):
    def verdict(on, _):
        waits = [fails("duck", kind=Kind.WAITING)._replace(services=(service,))] if "duck" in on else []
        return [unsure("pond")] if "pond" in on else waits

    pond = bundle("pond", code="export function apply(ctx) { ctx.provide('lake', {}) }")
    result = trial_verdict.diagnose(Booter(pretend.profile(tmp_path, ["duck"], pond=pond), verdict))
    assert {finding.code for finding in result.findings if finding.is_error} == {expected}


def test_a_boot_that_cannot_tell_ends_a_bisection(tmp_path):
    slow = CRASH._replace(kind=Kind.HUNG, doubt=Doubt("the machine is busy"))
    with pytest.raises(Refusal, match="could not tell"):
        groups(tmp_path, lambda on: [CRASH] if len(on) == len(NAMES) else [slow])


@pytest.mark.parametrize(
    ("cause", "in_a_trial", "in_a_real_start"),
    [
        ("Error: boom", False, False),
        ("401: invalid API key", True, False),
        ("the API key is missing", False, False),
        ("POND_API_KEY has the wrong length", True, False),
        ("SyntaxError: Unexpected token", False, False),
        ("getaddrinfo ENOTFOUND pond.invalid", True, False),
        ("ENOENT: no such file or directory, open '{home}/otter.json'", True, False),
        ("ENOENT: no such file or directory, open '{home}/absent.json'", False, False),
        ("process.stdin.setRawMode is not a function", True, True),
        ("ENOSPC: no space left on device", True, True),
    ],
)
def test_a_fault_is_doubted_only_where_dshpms_own_start_can_be_the_cause(tmp_path, cause, in_a_trial, in_a_real_start):
    profile = pretend.profile(tmp_path / "home", ["otter"], files={".env": "POND_API_KEY=hunter2\n", "otter.json": ""})
    fault = fails("otter", cause.format(home=profile.layout.home))
    start = Start(False, "", status=1)
    copy = Site.for_copy(tmp_path / "scratch", "web")
    real = Site(profile.layout, tmp_path / "scratch", tmp_path)
    assert bool(doubts.about(profile, fault, start, copy)) == in_a_trial
    assert bool(doubts.about(profile, fault, start, real)) == in_a_real_start


def test_a_lock_is_no_plugins_fault_while_the_users_dsh_is_running(tmp_path):
    profile = pretend.profile(tmp_path / "home", ["otter"])
    arguments = (
        profile,
        fails("otter", "database is locked"),
        Start(False, ""),
        Site(profile.layout, tmp_path / "x", tmp_path),
    )
    assert doubts.about(*arguments) is None
    (tmp_path / "dsh").write_text("print(flush=True); input()", encoding="utf-8")
    env = {**os.environ, "DSH_HOME": str(profile.layout.home)}
    with subprocess.Popen(
        [sys.executable, tmp_path / "dsh"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as dsh:
        dsh.stdout.readline()
        doubt = doubts.about(*arguments)
        dsh.communicate(b"\n")
    assert "already running" in doubt.reason
