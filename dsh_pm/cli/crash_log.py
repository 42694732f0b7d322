"""The log of an exception that dshpm did not expect."""

import platform
import sys
import tempfile
import traceback

from dsh_pm import __version__
from dsh_pm.diagnostics import operations as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats.secrets import replace_in_text


def write(error: Exception) -> Finding:
    """The log leaves the arguments out, since one may be a secret. It is not in the cache, which may be the fault."""
    cause = "".join(traceback.format_exception_only(error)).strip()[:300]
    about = f"dshpm {__version__}, Python {sys.version.split()[0]}, {platform.platform()}"
    text = replace_in_text("".join([about, "\n\n", *traceback.format_exception(error)]))
    try:
        with tempfile.NamedTemporaryFile(prefix="dshpm-", suffix=".log", delete=False) as log:
            log.write(text.encode(errors="backslashreplace"))
    except OSError:
        return codes.INTERNAL_WITHOUT_LOG(cause=cause)
    return codes.INTERNAL(cause=cause, log=log.name)
