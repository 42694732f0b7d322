"""Findings whose hints name a command, and how to follow such a hint as a user would."""

import json
import re
import shlex
from dataclasses import dataclass, field

from dsh_pm.changes import activate, mcp, mcp_import, profiles, remove
from dsh_pm.checks import files, host, packages, presets, rows
from dsh_pm.checks.code import resolve, row_code, services
from dsh_pm.checks.config import report
from dsh_pm.diagnostics import config_codes, plugin_codes, source_codes
from dsh_pm.diagnostics.finding import Command, Diagnostic, format_hint
from dsh_pm.operations import history
from dsh_pm.operations import plugins as operations
from dsh_pm.profile import model, workspace
from dsh_pm.repair import fix
from dsh_pm.setup_file import export, read
from dsh_pm.sources import trees
from dsh_pm.transaction import restore, undo
from support.plugins import bundle, plain, preset, under, write
from support.profiles import APPLY, WEB, write_profile

OLD, NEW = "0.1.0-rc.8", "0.2.1-rc.2"
LATER = "0.2.3"
PROFILE = "my work"
ROW = "a b;c"
"""A row id that a shell would split."""


@dataclass
class Case:
    diagnostic: Diagnostic
    patch: str | bytes = "[]\n"
    files: dict = field(default_factory=dict)
    packages: dict = field(default_factory=dict)
    dsh: str = NEW
    before: list = field(default_factory=list)
    """Commands that bring the profile into its state, and hand edits as the files to write."""
    command: str = "doctor"
    """The command that shows the finding."""
    is_other_way: bool = False
    """The hint names a step instead of the command, or after it. `doctor` must then find nothing."""
    fill: dict = field(default_factory=dict)
    """What the user types for each word in capitals."""
    follow: tuple = (0,)
    """Which of the hint's commands to run."""

    def __str__(self):
        return f"{self.diagnostic.code}-{'-'.join(map(str, self.follow))}"


def printed_commands(diagnostic, hint):
    """Return the commands as they stand in the printed hint, or None if another declaration wrote that hint."""
    values = dict.fromkeys(re.findall(r"\{(\w+)\}", diagnostic.hint), "\0")
    pattern = ""
    # The user types the example of a mapping too.
    for part in format_hint(diagnostic.hint.removesuffix(" '{{KEY: VALUE, ...}}'"), **values).parts:
        if isinstance(part, Command):
            pattern += "(dshpm .+?)"
        else:
            pattern += re.escape(part).replace("\0", ".*?")
    match = re.fullmatch(pattern, hint, re.DOTALL)
    return match and match.groups()


def follow(case, home, run, profile=PROFILE):
    """`run` takes the words of a command and returns its JSON."""
    write_profile(home, case.packages, case.patch, case.files, profile)
    follow_in_profile(case, home, run, profile)


def follow_in_profile(case, home, run, profile=PROFILE):
    own = ["-p", profile] if profile != "web" else []

    def findings(command):
        words = shlex.split(command)
        if "-p" not in words and words[0] != "profile":
            end = words.index("--") if "--" in words else len(words)
            words[end:end] = own
        return run(words)["findings"]

    for step in case.before:
        if isinstance(step, dict):
            write(home / "profiles" / profile, step)
        else:
            assert not [finding for finding in findings(step) if finding["severity"] == "error"]
    shown = findings(case.command)
    meant = [finding for finding in shown if finding["code"] == case.diagnostic.code]
    meant = [finding for finding in meant if printed_commands(case.diagnostic, finding["hint"])]
    assert meant, shown
    commands = printed_commands(case.diagnostic, meant[0]["hint"])
    for index in case.follow:
        # A shell would also end the command at a semicolon that has no quotes.
        lexer = shlex.shlex(commands[index], posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        result = run([case.fill.get(word, word) for word in lexer][1:])
        assert result["ok"] and (result["changed"] or not case.is_other_way), (commands[index], result["findings"])
    if case.is_other_way:
        assert findings("doctor") == []
    else:
        assert meant[0]["message"] not in [finding["message"] for finding in findings(case.command)]
    assert profile == "web" or not (home / "profiles" / "web").exists()


def manifest(*listed, own=WEB, **dependencies):
    fields = {"dependencies": dependencies, "dsh": {"profile": {"bundles": [*own, *listed]}}}
    return {"package.json": json.dumps(fields)}


def insert(*inserted):
    return "".join(f"- insert: [{row}]\n" for row in inserted)


def server(row=ROW, name="notes", more="transport: stdio, command: node", fields=""):
    return f"{{id: '{row}', name: '@deepseek-ai/dsh-mcp-client', {fields}config: {{serverName: {name}, {more}}}}}"


def folder(**options):
    return under("../../.agent-presets/brief", preset(**options))


def provider(name):
    return plain(name, code="export function apply(ctx) { ctx.provide('pond', {}) }\n")


TOOLS = "@deepseek-ai/dsh-tools"
HERON = plain("heron")
OTTER = bundle("otter", row=f"'{ROW}'", config="{a: 1, b: 2}")
FOR_AIX = bundle("otter", dsh={"bundle": {"patch": "./cordis.patch.yml", "platforms": ["aix"]}})
RIVAL = f"- id: '{ROW}'\n  config: {{a: 3}}\n"
WAITER = bundle("waiter", code=f"export const inject = ['pond']\n{APPLY}")
PRESET_ROW = "{id: p, name: '@deepseek-ai/dsh-agent-preset', config: {id: p, plugins: []}}"
WITH_SERVER = {"otter": bundle("otter", patch=insert(server()))}
SWITCHES_LLM_OFF = {"otter": bundle("otter", patch="- id: llm\n  disabled: true\n")}
IMPORTED = json.dumps(
    {"mcpServers": {"my notes": {"command": "node", "timeout": 60, "env": {"KEY": "<YOUR_API_KEY>"}}}}
)

CASES = [
    Case(files.MANIFEST_BOM, files={"package.json": "\ufeff" + manifest()["package.json"]}),
    Case(files.MANIFEST_FIXABLE, files={"package.json": manifest()["package.json"][:-1] + ",}"}),
    Case(files.PATCH_UTF16_FIXABLE, "[]\n".encode("utf-16")),
    Case(files.PATCH_EMPTY, "# Nothing.\n"),
    Case(files.PATCH_SYNTAX_FIXABLE, "- id: timer\n\tdisabled: false\n"),
    Case(model.UNREADABLE_FIXABLE, "- id: timer\n\tdisabled: false\n", command="enable timer"),
    Case(files.ESCAPED_PATH, '- id: timer\n  config: {a: "C:\\temp\\new"}\n'),
    Case(packages.BUNDLE_MISSING, files=manifest("ghost")),
    Case(packages.OTHER_PLATFORM, packages={"otter": FOR_AIX}, dsh=LATER),
    Case(host.TOOL_MODE_REJECTED, "- id: tools\n  config: {mode: ptc}\n", dsh=LATER),
    Case(packages.NOT_A_BUNDLE, files=manifest("heron"), packages={"heron": HERON}),
    Case(packages.BUNDLE_REPEATED, files=manifest("otter", "otter"), packages={"otter": OTTER}, dsh=OLD),
    Case(packages.BUNDLE_REPEATED_HARMLESSLY, files=manifest("otter", "otter"), packages={"otter": OTTER}),
    Case(packages.BUNDLE_UNLISTED, files=manifest(otter="1.0.0"), packages={"otter": OTTER}),
    Case(packages.BUNDLE_UNLISTED, files=manifest(otter="1.0.0"), packages={"otter": OTTER}, follow=(1,)),
    Case(source_codes.AUTO_INSTALL_PEERS, files={"pnpm-workspace.yaml": "nodeLinker: hoisted\n"}),
    Case(rows.DUPLICATE_ROW, insert(f"{{id: '{ROW}', name: otter}}"), packages={"otter": OTTER}),
    Case(rows.REPEATED_MODULE, insert("{id: 'x y', name: otter}"), packages={"otter": OTTER}),
    Case(
        plugin_codes.PORT_CLASH,
        insert(f"{{id: '{ROW}', name: heron, config: {{port: 81}}}}"),
        packages={"otter": bundle("otter", config="{port: 81}"), "heron": HERON},
        fill={"VALUE": "82"},
    ),
    Case(host.BUNDLE_NEEDED, files=manifest(own=WEB[1:])),
    Case(plugin_codes.NEEDED_ROW_OFF, "- id: llm\n  disabled: true\n"),
    Case(host.NEEDED_ROW_OFF_BY_PLUGIN, packages=SWITCHES_LLM_OFF),
    Case(host.NEEDED_ROW_OFF_BY_PLUGIN, packages=SWITCHES_LLM_OFF, follow=(1,)),
    Case(rows.DROPS_KEYS, RIVAL, packages={"otter": OTTER}, fill={"KEY": "b"}),
    Case(
        rows.OVERRIDE_CONFLICT,
        packages={"otter": OTTER, "first": bundle("first", patch=RIVAL), "second": bundle("second", patch=RIVAL)},
        fill={"KEY": "a", "VALUE": "4"},
    ),
    Case(
        rows.OFF_BY_DEFAULT,
        packages={"otter": bundle("otter", patch=insert("{id: otter, name: otter, disabled: true}"))},
    ),
    Case(
        activate.GROUP_IS_OFF,
        insert(f"{{id: '{ROW}', name: 'cordis:group', group: true, disabled: true, config: [{{id: h, name: heron}}]}}"),
        packages={"heron": HERON},
        command="enable h",
    ),
    Case(
        services.PROVIDER_OFF,
        insert(f"{{id: '{ROW}', name: heron, disabled: true}}"),
        packages={"waiter": WAITER, "heron": provider("heron")},
    ),
    Case(
        plugin_codes.SERVICE_CLASH,
        insert(f"{{id: '{ROW}', name: heron}}", "{id: crane, name: crane}"),
        packages={"heron": provider("heron"), "crane": provider("crane")},
    ),
    Case(config_codes.INVALID, insert(server(more="transport: stdio, command: [7]")), fill={"VALUE": "node"}),
    Case(report.INVALID_DEFAULT, insert(server(more="transport: stdio")), fill={"VALUE": "node"}),
    Case(
        report.DROPPED_KEY, f"- id: '{ROW}'\n  config: {{transport: stdio, serverName: notes}}\n", packages=WITH_SERVER
    ),
    Case(config_codes.MCP_NAME_CLASH, insert(server("first"), server()), dsh=OLD, fill={"VALUE": "other"}),
    Case(mcp.FROM_BUNDLE, packages=WITH_SERVER, command="mcp remove notes", is_other_way=True),
    Case(
        config_codes.STAYS_OFF, insert(server(fields="disabled: true, ")), command="mcp add notes --force -- node x.js"
    ),
    Case(operations.PRESET_HAS_NO_SWITCH, files=folder(), dsh=OLD, command="disable brief"),
    Case(
        history.NOT_THE_LAST_CHANGE,
        before=["disable hmr", {"cordis.patch.yml": "- id: hmr\n  disabled: true\n- id: llm\n  disabled: true\n"}],
        command="undo",
    ),
    Case(
        history.CHANGED_OUTSIDE,
        before=["disable hmr", {".npmrc": "fund=false\n"}],
        command="undo --dry-run",
    ),
    Case(remove.IN_BOX_ROW, command="remove hmr", is_other_way=True),
    Case(config_codes.PRESET_FORM, insert(PRESET_ROW), dsh=OLD),
    Case(config_codes.FOLDER_NOT_READ, files=folder()),
    Case(config_codes.PRESET_PERSONA, files=folder(key="prefix"), dsh=OLD),
    Case(presets.DEFAULT_RENAMED, files={"../../settings.yaml": "agent-presets: {default: ptc}\n"}, dsh=OLD),
    Case(presets.DEFAULT_RENAMED, "- id: agent-preset-registry\n  config: {default: code}\n"),
    Case(presets.DEFAULT_UNKNOWN_IN_ROW, "- id: agent-preset-registry\n  config: {default: ptc, selectedDefault: x}\n"),
    Case(presets.DEFAULT_UNKNOWN_IN_ROW, "- id: agent-presets\n  config: {default: gone}\n", dsh=OLD),
    Case(
        remove.PRESET_FROM_BUNDLE,
        packages={"otter": bundle("otter", patch=insert(PRESET_ROW))},
        command="preset remove p",
        is_other_way=True,
        follow=(1,),
    ),
    Case(
        plugin_codes.PROFILE_EXISTS,
        files=under("../other", manifest()),
        before=["profile copy other 'a twin'"],
        command="profile copy other 'a twin'",
    ),
    Case(
        profiles.SAME_PORT,
        files=under(
            "../other", {**manifest(), "cordis.patch.yml": "- id: webserver\n  config: {host: 127.0.0.1, port: 81}\n"}
        ),
        command="profile copy other 'a twin'",
        fill={"NUMBER": "82"},
        is_other_way=True,
    ),
    Case(
        undo.REMOVED_BY,
        files=under("../other", manifest()),
        before=["disable hmr -p other", "profile remove other"],
        command="undo 1 -p other",
    ),
    Case(
        restore.NO_STATE_AFTER_REMOVAL,
        files=under("../other", manifest()),
        before=["disable hmr -p other", "profile remove other"],
        command="restore 2 -p other",
        is_other_way=True,
    ),
    Case(config_codes.PRESET_STALE, files=folder(), before=["doctor --fix", folder(text="Be kind.")]),
    Case(
        report.INCOMPLETE_MAPPING,
        "- id: agent-presets\n  config: {default: standard, roots: [{trust: user}]}\n",
        dsh=OLD,
        fill={"{KEY: VALUE, ...}": "{path: /presets}"},
    ),
    Case(
        mcp.PLACEHOLDER,
        files={"../../../my servers.json": IMPORTED},
        command="mcp import 'my servers.json'",
        fill={"VALUE": "abc"},
        is_other_way=True,
    ),
    Case(
        mcp_import.TIMEOUT,
        files={"../../../my servers.json": IMPORTED},
        command="mcp import 'my servers.json'",
        fill={"MILLISECONDS": "60000"},
        is_other_way=True,
    ),
    Case(
        trees.ONLY_PRESETS,
        files=under("../../../my presets/brief", preset()),
        command="add './my presets'",
        is_other_way=True,
    ),
    Case(
        export.WOULD_OVERWRITE,
        files={"../../../my set-up.yml": "plugins: []\nmcp:\n  notes: {command: node}\n"},
        command="export -o 'my set-up.yml'",
    ),
    Case(read.NO_FILE, command="sync dshpm.yml"),
    Case(
        undo.CREATED_AGAIN,
        files=under("../other", manifest()),
        before=["profile remove other", under("../other", manifest())],
        command="undo 1 -p other",
        follow=(0, 1),
    ),
    Case(
        undo.LATER_CHANGES,
        files=under("../other", manifest()),
        before=["profile copy other twin", "disable hmr -p twin"],
        command="undo 1 -p twin",
    ),
]

WITH_PNPM = [
    Case(workspace.HOST_PEER, files={"pnpm-workspace.yaml": "nodeLinker: hoisted\n"}, command="add hint-peer"),
    Case(plugin_codes.PACKAGE_MISSING, files=manifest(**{"hint-heron": "1.0.0"})),
    Case(row_code.ROW_DEPENDENCY_MISSING, insert("{id: h, name: hint-heron}"), manifest(**{"hint-heron": "1.0.0"})),
    Case(row_code.ROW_PACKAGE_MISSING, insert("{id: h, name: hint-heron}")),
    Case(packages.SOURCE_MISSING, files=manifest(heron="file:gone.tgz"), packages={"heron": HERON}),
    Case(
        packages.HOST_COPY_IN_PROFILE,
        before=[
            "add hint-heron",
            "remove hint-heron",
            {**manifest(**{TOOLS: "1.0.0"}), **under(f"node_modules/{TOOLS}", plain(TOOLS))},
        ],
    ),
    Case(
        row_code.ROW_PACKAGE_OUT_OF_REACH,
        packages={
            "otter": bundle(
                "otter",
                patch=insert("{id: h, name: hint-heron}"),
                files=under("node_modules/hint-heron", plain("hint-heron")),
            )
        },
        dsh=OLD,
    ),
    Case(source_codes.OTHER_DEPENDENCY, files=manifest(**{"hint-gone": "1.0.0"}), command="add hint-heron"),
    Case(fix.CANNOT_REINSTALL, files=manifest(**{"hint-gone": "1.0.0"}), command="doctor --fix"),
    Case(
        packages.FOLDER_MISSING,
        files=manifest(heron="file:../gone"),
        packages={"heron": HERON},
        command="add hint-heron",
    ),
    Case(
        remove.PRESET_FROM_BUNDLE,
        packages={"otter": bundle("otter", patch=insert(PRESET_ROW))},
        command="preset remove p",
    ),
]
LINKED = Case(resolve.LINK_LACKS_HOST, dsh=OLD)
