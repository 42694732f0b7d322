"""`doctor`, without a boot, against what three real hosts did with faults in plugin code and config."""

import json

import pytest
from support.plugins import write
from support.profiles import check
from support.world import MID, NEW, OLD

NEEDS_A_HOST = "config-plugin-wrong-type"
"""Only a real host can import a plugin's schema, so test_config_schemas.py runs this case, on all three."""


@pytest.mark.parametrize("version", [OLD, MID, NEW])
def test_every_recorded_verdict_is_foreseen(version, shared_data, tmp_path):
    cases = json.loads((shared_data / "code-cases.json").read_bytes())
    wrong = {}
    for case in (case for case in cases if case["name"] != NEEDS_A_HOST):
        found = check(write(tmp_path / case["name"], case["files"]), version)
        severities = {finding.severity for finding in found}
        is_right = {
            "fails": "error" in severities,
            "degraded": bool(severities & {"error", "warning"}),
            "ok": "error" not in severities,
        }[case["observed"][version]["boot"]]
        if not is_right or not all(finding.hint and finding.at and finding.at.line for finding in found):
            wrong[case["name"]] = found
    assert len(cases) >= 32 and wrong == {}
