"""Profile files that cannot be read, or that say something other than they seem to; values on the command line."""

from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic
from dsh_pm.diagnostics.general import BAD_KEY, TOO_LARGE, UNREADABLE

_FIX = "Run 'dshpm doctor --fix'."

PAST_LIMIT = TOO_LARGE.variant(
    "dshpm cannot check {name}: {cause}",
    "DSH itself may still read it. To use dshpm, make the file smaller or simpler.",
)
UNREADABLE_FIXABLE = UNREADABLE.variant(UNREADABLE.message, _FIX)
UNREADABLE_SIDE_FILE = UNREADABLE.variant(UNREADABLE.message, "{advice}")
MANIFEST_INVALID = Diagnostic(
    "manifest-invalid",
    ERROR,
    message="package.json cannot be read: {cause}",
    hint="Fix it by hand, or run 'dshpm rescue', which keeps what can be read and uses the last good copy.",
    explanation="`package.json` is not valid JSON, or a field has the wrong type. `dshpm doctor --fix` fixes UTF-16, "
    "comments and trailing commas. Fix anything else by hand.",
)
MANIFEST_FIXABLE = MANIFEST_INVALID.variant(MANIFEST_INVALID.message, _FIX)
MANIFEST_FIELD = MANIFEST_INVALID.variant("{field} in package.json must be {kind}", "Fix it by hand.")
MANIFEST_BOM = Diagnostic(
    "manifest-bom",
    ERROR,
    message="package.json starts with a byte order mark, so DSH will not start",
    hint=_FIX,
    explanation="`package.json` starts with a byte order mark, which stops DSH. Run `dshpm doctor --fix`.",
)
PATCH_UTF16 = Diagnostic(
    "patch-utf16",
    ERROR,
    message="{layer} is saved as UTF-16, as Windows PowerShell's > does, so DSH will not start",
    hint="Save it as UTF-8.",
    explanation="A patch file is UTF-16, as Windows PowerShell's `>` writes it. Run `dshpm doctor --fix`.",
)
PATCH_UTF16_FIXABLE = PATCH_UTF16.variant(PATCH_UTF16.message, _FIX)
PATCH_SYNTAX = Diagnostic(
    "patch-syntax",
    ERROR,
    message="{layer} cannot be read, so DSH will not start: {cause}",
    hint="{advice}",
    explanation="A patch file is not valid YAML. `dshpm doctor --fix` fixes items after `[]`, an unquoted "
    "`@scope/name` and a Windows path in double quotes. Fix anything else by hand.",
)
PATCH_SYNTAX_FIXABLE = PATCH_SYNTAX.variant(PATCH_SYNTAX.message, _FIX)
PATCH_EMPTY = Diagnostic(
    "patch-empty",
    ERROR,
    message="{layer} holds no list, not even [], so DSH will not start",
    hint=_FIX,
    explanation="A patch file is empty or holds only comments. Run `dshpm doctor --fix`.",
)
PATCH_SHAPE = Diagnostic(
    "patch-shape",
    ERROR,
    message="in {layer}, {cause}, so DSH will not start",
    hint="{advice}",
    explanation="A patch file is not a list, an item or a row is not a mapping, or `insert:` does not hold a list. "
    "`dshpm doctor --fix` fixes an empty item and a single row with no dash. Fix anything else by hand.",
)
PATCH_ENCODING = Diagnostic(
    "patch-encoding",
    WARNING,
    message="{layer} is not UTF-8 (it may be GBK), so DSH reads its text wrongly",
    hint="Save it as UTF-8.",
    explanation="A patch file is not UTF-8, so DSH gets wrong characters from it. Save it as UTF-8.",
)
EXEMPTION_INVALID = Diagnostic(
    "exemption-invalid",
    WARNING,
    message="DSH ignores the exemption for {subject}",
    hint='Write each entry as "name@1.2.3": ["0.2.1-rc.2"], with exact versions.',
    explanation="DSH ignores `compatibility.json`, or one entry of it. Write valid JSON with exact versions.",
)
EXEMPTIONS_UNREADABLE = EXEMPTION_INVALID.variant("DSH ignores compatibility.json: {cause}", EXEMPTION_INVALID.hint)
WORKSPACE_INVALID = Diagnostic(
    "workspace-invalid",
    WARNING,
    message="pnpm cannot read pnpm-workspace.yaml, so no package can be changed: {cause}",
    hint="Fix that line by hand.",
    explanation="`pnpm-workspace.yaml` is not valid YAML. Fix it by hand.",
)
ESCAPED_PATH = Diagnostic(
    "escaped-path",
    WARNING,
    message="in double quotes, the backslashes of this path turn into tabs, line breaks and other characters",
    hint="Use single quotes. 'dshpm doctor --fix' does this for you.",
    explanation="Double quotes turn the `\\t` or `\\n` of a Windows path into other characters. "
    "Run `dshpm doctor --fix`.",
)
JS_AS_KEY = Diagnostic(
    "js-as-key",
    WARNING,
    message="the ': ' in this !!js expression makes it a mapping, so it is never evaluated",
    hint='Put the expression in quotes: !!js "a ? b : c".',
    explanation="Without quotes, `!!js a ? b : c` is read as a mapping. Put the expression in quotes.",
)
MERGE_KEY = Diagnostic(
    "merge-key",
    WARNING,
    message="DSH reads << as an ordinary key, and merges nothing",
    hint="Write each key in full.",
    explanation="DSH does not support YAML's `<<` merge key. Write each key in full.",
)
DISABLED_AS_TEXT = Diagnostic(
    "disabled-as-text",
    WARNING,
    message="'disabled: {text}' is text, and any text switches row '{subject}' off",
    hint="Write true or false.",
    explanation="`disabled: no` is text to DSH, and any text disables the row. Write `true` or `false`.",
)
HAS_ERRORS = Diagnostic(
    "has-errors",
    WARNING,
    message="the profile has {count} errors",
    hint="Run 'dshpm doctor'.",
    explanation="`list` found errors in the profile. Run `dshpm doctor` to see them.",
)
HAS_ONE_ERROR = HAS_ERRORS.variant("the profile has 1 error", HAS_ERRORS.hint)
BAD_VALUE = Diagnostic(
    "bad-value",
    ERROR,
    message="the value is not valid YAML: {cause}",
    hint="""For plain text, put YAML's quotes inside the shell's: "'*.md'".""",
    explanation="A value on the command line is read as YAML, and this one is not valid. Put it in quotes.",
)
SETTING_WITHOUT_VALUE = BAD_KEY.variant("--config {key} has no value", "Write --config KEY=VALUE.")
SETTING_WITH_WIDE_SIGN = BAD_KEY.variant(
    "--config {key} is followed by a full-width equals sign (＝, U+FF1D)", "Type the ASCII sign: --config KEY=VALUE."
)
