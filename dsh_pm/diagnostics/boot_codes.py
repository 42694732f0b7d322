"""Codes about starts of DSH, rescue and migrate."""

from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.general import HOST_FAILED

BOOT_FAILED = Diagnostic(
    "boot-failed",
    ERROR,
    message="in a trial, {plugin} breaks the start: {cause}",
    hint="{advice}",
    explanation="In a trial on a copy, or in the real start that `rescue` makes, DSH died or hung, or a row did not run. Fix the config or `disable` the plugin that "
    "is named, or run `dshpm rescue`.",
)
TRIAL_UNKNOWN = Diagnostic(
    "trial-unknown",
    ERROR,
    message="the trial could not tell, because {reason}. It saw: {cause}",
    hint="To start your real home, run 'dshpm rescue'. It changes nothing if that works.",
    explanation="A trial runs on a copy, which lacks your credentials, your conversations and your other files. The "
    "copy or this machine may have caused the fault, so it proves nothing about any plugin. A change with `--boot` "
    "is then not made. `dshpm rescue` starts your real home, and changes nothing if that works.",
)
CANNOT_BOOT = Diagnostic(
    "cannot-boot",
    ERROR,
    message="a trial boot needs an installed DSH",
    hint="Name one with --dsh PATH.",
    explanation="No trial boot is possible here, most often because no DSH is installed. Name one with `--dsh PATH`.",
)
HOST_ROW_FAILS = HOST_FAILED.variant(
    "the fault is in DSH itself: {host} does not start even with a clean profile: row '{subject}': {cause}",
    "It starts without that row: dshpm disable {subject}",
)

PLUGIN_OFF = Diagnostic(
    "switched-off",
    WARNING,
    message="{plugin} is now off: {cause}",
    hint="{advice}",
    explanation="`rescue` or `migrate` switched a plugin or a row off, because it stops DSH or does not load. It stays "
    "installed, with its config. Once the cause is fixed, `dshpm enable NAME --boot` tries it and switches it on.",
)

CONFIG_OUT = Diagnostic(
    "taken-out",
    WARNING,
    message="your config for row '{subject}' is taken out: {cause}",
    hint="To set a valid value: '{command}'. The original file is kept as {kept}",
    explanation="`rescue` or `migrate` took a value, an override or a row out of a patch file, since DSH fails on it. "
    "The rest of the file is as it was, and the original is kept beside it, with a name that ends in `.before-rescue`.",
)

NOT_MEASURED = Diagnostic(
    "dsh-not-measured",
    ERROR,
    message="dshpm has no record of DSH {version}, so it cannot tell what loads there",
    hint="Give --fetch to download that DSH into the cache and measure it, or install it and give --dsh PATH.",
    explanation="`migrate` needs to know the DSH that it migrates to. With `--fetch` it downloads that version from "
    "your registry, with no install scripts, and starts it in a scratch home. A dry run without that only warns, and "
    "checks the declared ranges.",
)

RIGHTS = Diagnostic(
    "try",
    INFO,
    message="the plugin runs with your rights: it can read and change your files, and use your keys and the network",
    hint="The copy protects only your profile. It is not a sandbox.",
    explanation="A note from `try`, which runs DSH on a throwaway copy of the profile. The plugin can do all that you "
    "can, so try only code that you trust. `audit` looks at a plugin without running it.",
)
DSH_FAILED = Diagnostic(
    "try-failed",
    ERROR,
    message="{host} ended with status {status}",
    hint="Its own output above says why. Your profile was not changed.",
    explanation="The DSH that `try` started failed. The cause may be the plugin, the profile, or the arguments after "
    "`--`. With `--clean`, `try` leaves out your other plugins.",
)
