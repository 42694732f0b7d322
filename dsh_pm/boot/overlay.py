"""What a trial adds to a profile: one last layer, given with --patch, so that the user's files are tried as they are."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

from dsh_pm.boot import scratch
from dsh_pm.formats.values import Fields, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import WEB_SERVER
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Row
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile

PROBE_ROW = "dshpm-trial"
_SERVICE = "dshpmTrial"
_RUNNERS = ("@deepseek-ai/dsh-headless", "@deepseek-ai/dsh-acp", "@deepseek-ai/dsh-sdk-jsonrpc-server")
"""These would call the model, or end DSH when its input ends."""
_APP_ARGUMENTS = {
    "@deepseek-ai/dsh-web-app/startup": ["--no-open", "--port", "0"],
    "@deepseek-ai/dsh-headless/startup": ["no task"],
}


def held_rows(profile: Profile) -> list[Row]:
    return [row for row in profile.tree.rows if row.module in _RUNNERS and row.is_on is not False]


def unreachable_rows(profile: Profile) -> list[Row]:
    """Rows that a trial must override, and cannot for lack of an id."""
    return [row for row in (*held_rows(profile), *web_servers(profile)) if row.id is None]


def arguments(profile: Profile, copy: Layout, report: Path) -> list[str]:
    """Write the layer and the probe beside the report, and return the arguments for DSH."""
    probe, layer = report.with_name("probe.mjs"), report.with_name("trial.patch.yml")
    shutil.copyfile(Path(__file__).with_name(probe.name), probe)
    items = [*scratch.moved_configs(profile, copy), *_items(profile, probe, report)]
    layer.write_bytes(reduce(patch.append, items, Document.from_bytes(b"")).to_bytes())
    modules = [row.module for row in profile.tree.rows]
    for_app = next((words for module, words in _APP_ARGUMENTS.items() if module in modules), [])
    return ["--profile", copy.name, "--patch", layer.name, *for_app]


def web_servers(profile: Profile) -> list[Row]:
    return [row for row in profile.tree.rows if row.module == WEB_SERVER and row.is_on is not False]


def _items(profile: Profile, probe: Path, report: Path) -> Iterator[Fields]:
    held = held_rows(profile)
    config = {
        "file": str(report),
        "service": _SERVICE,
        "owner": os.getpid(),
        "held": [[row.id, row.module] for row in held],
    }
    yield {"insert": [{"id": PROBE_ROW, "name": probe.as_uri(), "config": config}]}
    for row in held:
        yield {"id": row.fields["id"], "disabled": True}
    for row in web_servers(profile):
        # It waits for the probe, and so cannot listen before the probe has moved it.
        wanted = row.fields.get("inject")
        inject = {**wanted, _SERVICE: None} if isinstance(wanted, dict) else [*sequence(wanted), _SERVICE]
        yield {"id": row.fields["id"], "inject": inject}
