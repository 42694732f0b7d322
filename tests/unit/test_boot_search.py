import pytest
from support import pretend
from support.pretend import CRASH, Booter, fails

from dsh_pm.boot import trial
from dsh_pm.boot.boot_log import Kind
from dsh_pm.boot.search import Search
from dsh_pm.diagnostics.finding import Refusal

NAMES = [f"p{n}" for n in range(16)]


def groups(tmp_path, verdict, names=NAMES):
    booter = Booter(lambda on, _: verdict(on))
    return [group for group, _ in Search(pretend.profile(tmp_path, names), booter).groups()], booter.count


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
    found = trial.diagnose(pretend.profile(tmp_path, NAMES), Booter(lambda on, _: verdict(on)))
    assert [finding.plugin for finding in found] == ["p7", "p2"]


def test_a_fault_that_stays_with_every_plugin_off_is_no_plugins(tmp_path):
    with pytest.raises(Refusal, match="even with every plugin off"):
        groups(tmp_path, lambda on: [CRASH])


def test_plugins_that_only_wait_for_a_row_that_fell_are_not_blamed(tmp_path):
    profile = pretend.profile(tmp_path, ["duck"], "- id: webserver\n  config: {port: eighty}\n")
    booter = Booter(lambda *_: [fails("webserver", "invalid config"), fails("duck", kind=Kind.WAITING)])
    (found,) = trial.diagnose(profile, booter)
    assert (found.plugin, found.at, booter.count) == (None, (profile.layout.patch, 2), 1)
