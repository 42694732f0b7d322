from pathlib import Path

import pytest

from dsh_pm.sources import registry
from dsh_pm.sources.registry import Releases

TIMES = {"1.0.0": "2026-08-01T10:00:00.000Z", "1.1.0": "2026-09-02T10:00:00.000Z"}
DAYS = "?since=2026-08-01&until=2026-09-02"


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("ssh://git@github.com/pond/otter.git", "https://github.com/pond/otter/compare/v1...otter@2%23"),
        ("https://me:secret@gitlab.com/a/b/otter.git", "https://gitlab.com/a/b/otter/-/compare/v1...otter@2%23"),
        ("https://git.example/pond/otter.git", None),
    ],
)
def test_two_refs_are_compared_on_a_site_whose_pages_are_known(url, link):
    assert registry.between_refs(url, "v1", "otter@2#") == link


@pytest.mark.parametrize(
    ("repository", "link"),
    [
        ("pond/otter", f"https://github.com/pond/otter/commits{DAYS}"),
        (
            {"url": "git+https://github.com/pond/all.git", "directory": "packages/otter"},
            f"https://github.com/pond/all/commits/HEAD/packages/otter{DAYS}",
        ),
        ("git@gitee.com:pond/otter.git", "https://gitee.com/pond/otter"),
        ("https://github.com/pond/\x1b[2J", None),
        ({"url": 7}, None),
        (None, None),
    ],
)
def test_versions_that_record_no_commit_get_no_guessed_tag(repository, link):
    releases = Releases("otter", Path(), {"version": "1.1.0", "repository": repository, "time": TIMES})
    assert registry.between_versions(releases, "1.0.0", "1.1.0") == link
