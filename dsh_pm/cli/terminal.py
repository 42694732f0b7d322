"""All text leaves through here, so that nothing from a plugin can act as markup, an escape or a workflow command.

Rich draws on a terminal. It loads slowly, so output to a pipe does without it.
"""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from itertools import repeat
from typing import TYPE_CHECKING, TextIO

from dsh_pm.cli.options import UsageError
from dsh_pm.diagnostics.finding import PROFILE_COMMANDS
from dsh_pm.formats import secrets, values
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _
from dsh_pm.system import process
from dsh_pm.system.context import Listener

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

Cell = str | tuple[str, str]
"""Text, or text and its style, such as "red" or "bold"."""
Line = list[Cell]

_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_WIDE = "\u2e80-\u9fff\uff00-\uffef“”"
_CLOSING = "，。；：、！？）”"
# What a user may copy is one word: a quotation, a command or a place that ends the line, a path, and flags.
_QUOTED = r"""\(?(?:'(?: '[^']*'|[^'])*'|`[^`]*`|"[^"]*")"""
_REST_OF_LINE = rf"(?:dshpm (?:{'|'.join(sorted(PROFILE_COMMANDS))})\b|dsh --|--> )[^。]*"
_IN_PATH = rf"[^\s（{_CLOSING}]"
_PATH = rf"[!-~]*[/\\]{_IN_PATH}*(?:(?: \w+){{1,3}}[/\\]{_IN_PATH}*)*"
_TO_COPY = rf"(?:{_QUOTED}|{_REST_OF_LINE}|{_PATH}|--[a-z-]+(?: --[a-z-]+)+)[^\s{_WIDE}]*"
# A line can end after any Chinese character, but not before its punctuation. Rich would break a command at its spaces.
_WORD = rf"\s*[（“]?(?:{_TO_COPY}|[{_WIDE}]|[^\s{_WIDE}]+)[{_CLOSING}]*"
_GAP = 2
_NARROWEST_COLUMN = 30
_WIDEST_COLUMN = 40
_SPINNER_AFTER_S = 0.4


def prepare_streams() -> None:
    """Let no stream end the command: not a closed one, and not a console that cannot spell a character."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=_pipe_encoding(stream), errors="backslashreplace")


def _is_windows_pipe(stream: TextIO) -> bool:
    """Windows PowerShell puts a pipe even behind `>`, and changes the encoding of all that passes through it."""
    with suppress(OSError):
        return os.name == "nt" and stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)
    return False


def _pipe_encoding(stream: TextIO) -> str | None:
    """Return the console's code page, which is what PowerShell expects from a pipe. None keeps Python's choice."""
    if not _is_windows_pipe(stream) or os.environ.get("PYTHONIOENCODING") or os.environ.get("PYTHONUTF8"):
        return None
    from dsh_pm.system import windows

    return windows.console_encoding()


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def harmless(text: str) -> str:
    """Spell out control characters, and break up what GitHub would read as a workflow command."""
    if not text.replace("\n", "").isprintable():
        text = re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)
    if in_github_actions():
        text = re.sub(r"(?m)^(\s*):(?=:)|#(?=#\[)", r"\g<0> ", text)
    return text


def one_line(text: str) -> str:
    """A line break in a name from a plugin must not start a line that looks like dshpm's own."""
    return harmless(text.replace("\n", "\\n"))


def continued(text: str, margin: str = "  ") -> str:
    """Mark each later line of a text with a bar, as a part of the first."""
    return text.replace("\n", f"\n{margin}| ")


def width_of(text: str) -> int:
    """A Chinese character takes two columns."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def code_block(text: str, language: str) -> str:
    """Put text in fences that it cannot close, so that none of it is markup and a package's scope mentions nobody."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def wrapped(text: str, width: int) -> list[str]:
    return [text[start:end] for start, end in _line_spans(text, width)]


def _line_spans(text: str, width: int, first_width: int | None = None) -> list[tuple[int, int]]:
    """Return where each line starts and ends. A word that is too long stays whole, and the terminal folds it."""
    spans: list[tuple[int, int]] = []
    for word in re.finditer(_WORD, text):
        room = first_width if first_width and len(spans) == 1 else width
        letters = word[0].lstrip()
        fits_nowhere = width_of(letters) > width
        if spans and (fits_nowhere or width_of(text[spans[-1][0] : word.end()]) <= room):
            spans[-1] = (spans[-1][0], word.end())
        else:
            spans.append((word.end() - len(letters), word.end()))
    return spans


def _wrapped_line(line: Text, width: int, hanging: str) -> list[Text]:
    """Later lines start below the text of the first: after its indent and its mark, or in its last column."""
    from rich.text import Text

    if line.cell_len <= width:
        return [line]
    indent = _start_of(line.plain, r" *(?:[-+~*|] )?")
    columns = _start_of(line.plain, r".*\S  +(?:- )?")
    if not columns or indent.endswith("| "):
        start = indent
        margin = re.sub(r"[^|]", " ", indent) or hanging
    elif width - width_of(columns) >= _NARROWEST_COLUMN:
        start = columns
        margin = " " * width_of(columns)
    else:
        start = indent
        margin = " " * (len(indent) + 4)
    rest = line[len(start) :]
    lines: list[Text] = []
    for first, last in _line_spans(rest.plain, width - len(margin), first_width=width - width_of(start)):
        before = Text(margin) if lines else line[: len(start)]
        lines.append(before + rest[first:last])
    return lines


def _start_of(text: str, pattern: str) -> str:
    match = re.match(pattern, text)
    return match[0] if match else ""


def aligned(rows: Sequence[Sequence[Cell]], widest: Iterable[int] = repeat(sys.maxsize)) -> list[Line]:
    """Return rows as lines with columns. A cell beyond its column's `widest` pushes only the rest of its own line."""
    widths = list(map(min, _column_widths(rows), widest))
    lines = []
    for row in rows:
        line: Line = []
        for cell, width in zip(row, widths, strict=True):
            line += [cell, " " * (width - width_of(plain(cell))) + " " * _GAP]
        while line and not plain(line[-1]).strip():
            line.pop()
        lines.append(line)
    return lines


def _column_widths(rows: Sequence[Sequence[Cell]]) -> list[int]:
    return [max(width_of(plain(cell)) for cell in column) for column in zip(*rows, strict=True)]


def plain(*parts: Cell) -> str:
    """Return the text without its styles."""
    return "".join(with_style(part)[0] for part in parts)


def with_style(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _is_wrapping(stream: TextIO) -> bool:
    # In GitHub Actions, a line break could put a plugin's text where a workflow command starts.
    return _is_terminal(stream) and not in_github_actions()


def fits(*parts: Cell) -> bool:
    """Say whether the text can stand on one line of the output. In a pipe, any text can."""
    return not _is_wrapping(sys.stdout) or width_of(plain(*parts)) <= _console(sys.stdout).width


@cache
def _console(stream: TextIO) -> Console:
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """Drop all later output to a stream that fails. That is an error only if it loses a result that somebody wants.

    The reader of a pipe may go, as `head` does. And a line of progress must not stop a change or its revert.
    """
    try:
        with _spinner.hidden():
            yield
            stream.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        is_closed_pipe = error.errno in (errno.EPIPE, errno.EINVAL)  # Windows reports it as EINVAL.
        if stream is sys.stdout and not is_closed_pipe:
            raise


def write_line(text: str, stream: TextIO) -> None:
    """Print text that is harmless already."""
    with _writing(stream):
        stream.write(f"{text}\n")


def write_content(text: str) -> None:
    """Print a file's content. It is UTF-8 wherever the bytes are sure to arrive as they are."""
    with _writing(sys.stdout):
        encoding = _pipe_encoding(sys.stdout) or "utf-8"
        sys.stdout.buffer.write(text.encode(encoding, "backslashreplace"))


def write_yaml(text: str) -> None:
    """Print a YAML file. Only ASCII comes through the pipes of all shells on Windows, so the rest becomes escapes."""
    from dsh_pm.formats import yaml_render

    if _is_windows_pipe(sys.stdout) and not text.isascii():
        text = yaml_render.in_ascii(text)
    write_content(text)


def read_input() -> bytes:
    """Return what was piped in, as the content of a file."""
    data = sys.stdin.buffer.read(values.MAX_BYTES + 1)
    if not _is_windows_pipe(sys.stdin) or values.is_utf16(data):
        return data
    # By default, Windows PowerShell sends a question mark for each character that is not ASCII.
    if data.isascii() and re.search(rb"\S\?\?|\?\?\S", data):
        raise UsageError(
            _("The input has '??' where PowerShell may have lost characters. Give the file's name instead.")
        )
    return process.decode(data).encode()


def say(*parts: Cell, stream: TextIO | None = None) -> None:
    """Print text as it is, such as a value or a line of a file."""
    stream = stream or sys.stdout
    has_style = any(with_style(part)[1] for part in parts)
    if has_style and _is_terminal(stream):
        _draw(_as_text(parts), stream)
    else:
        write_line(harmless(plain(*parts)), stream)


def say_wrapped(*parts: Cell, stream: TextIO | None = None, hanging: str = "") -> None:
    """Print a message. A pipe gets it unwrapped, so that grep finds all of it.

    `hanging` goes before the later lines of a line that has no indent of its own.
    """
    stream = stream or sys.stdout
    if not _is_wrapping(stream):
        say(*parts, stream=stream)
        return
    for line in _as_text(parts).split(allow_blank=True):
        line.rstrip()
        for part in _wrapped_line(line, _console(stream).width, hanging):
            _draw(part, stream)


def _as_text(parts: Sequence[Cell]) -> Text:
    from rich.text import Text

    return Text.assemble(*[(harmless(text), style) for text, style in map(with_style, parts)])


def _draw(text: Text, stream: TextIO) -> None:
    if os.environ.get("NO_COLOR"):
        write_line(text.plain, stream)
        return
    with _writing(stream):
        _console(stream).print(text, soft_wrap=True)


def table(rows: Sequence[Sequence[Cell]]) -> None:
    """Print rows in columns. A terminal wraps the last column, and a pipe gets one line for each row."""
    if not _is_wrapping(sys.stdout):
        for line in aligned(rows):
            say(*line)
        return
    room = _console(sys.stdout).width - sum(width + _GAP for width in _column_widths(rows)[:-1])
    if room >= _NARROWEST_COLUMN:
        _draw_table(rows, room)
        return
    for line in aligned(rows, repeat(_WIDEST_COLUMN)):
        say_wrapped(*line)


def _draw_table(rows: Sequence[Sequence[Cell]], room: int) -> None:
    """Rich would cut a path or a link to fit. So it gets a last column that is wrapped already, and no limit."""
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, _GAP))
    for row in rows:
        *cells, last = [_as_text([cell]) for cell in row]
        grid.add_row(*cells, Text("\n").join(_wrapped_line(last, room, hanging="")))
    console = _console(sys.stdout)
    for segments in console.render_lines(grid, console.options.update_width(sys.maxsize), pad=False):
        line = Text.assemble(*[(segment.text, segment.style or "") for segment in segments])
        line.rstrip()
        _draw(line, sys.stdout)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(text: str, question: str) -> bool:
    heading, newline, details = replace_in_text(text).partition("\n")
    say_wrapped((heading, "bold"), continued(newline + details), stream=sys.stderr)
    answer = _ask(f"{one_line(question)} [y/N]: ", ["y", "yes", "n", "no", ""], _("Answer y or n."), is_exact=False)
    return answer in ("y", "yes")


def choose(text: str, answers: Sequence[str]) -> str:
    """Ask for one of the answers, by its number or its name. Enter alone chooses nothing."""
    say_wrapped((one_line(text), "bold"), stream=sys.stderr)
    accepted = {}
    for number, answer in enumerate(answers, 1):
        say(f"  {number}  {one_line(answer)}", stream=sys.stderr)
        accepted[str(number)] = answer
        accepted.setdefault(answer, answer)
    return accepted[_ask(_("Which one?") + " ", list(accepted), _("Type a number or a name from the list."))]


def _ask(question: str, choices: list[str], complaint: str, is_exact: bool = True) -> str:
    from rich.prompt import Prompt
    from rich.text import Text

    console = _console(sys.stderr)
    prompt = Prompt(Text(question), console=console, choices=choices, case_sensitive=is_exact, show_choices=False)
    prompt.prompt_suffix = ""
    prompt.illegal_choice_message = complaint
    try:
        with _spinner.hidden():
            return prompt()
    except EOFError:  # Ctrl-D
        raise KeyboardInterrupt from None


class _Spinner:
    """The spinner appears only once a step has lasted, so that it does not flicker."""

    def __init__(self) -> None:
        self.steps: list[str] = []
        self.live: Live | None = None
        self.guard = threading.RLock()

    @contextmanager
    def step(self, text: str) -> Iterator[None]:
        self.steps.append(text)
        timer = threading.Timer(_SPINNER_AFTER_S, self.show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            with self.guard:
                self.steps.remove(text)
                if self.live:
                    self.show()  # The step around this one, if there is any, gets the line back.

    def show(self) -> None:
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        with self.hidden():
            if not self.steps:
                return
            text = Text(self.steps[-1])
            text.truncate(_console(sys.stderr).width - len("- ") - 1, overflow="crop")
            self.live = Live(
                Spinner("line", text),
                console=_console(sys.stderr),
                refresh_per_second=10,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self.live.start(refresh=True)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the spinner away, and keep a step's timer from drawing it over the output or question of the block."""
        with self.guard:
            if self.live:
                self.live.stop()
            self.live = None
            yield


_spinner = _Spinner()


class Progress(Listener):
    """Progress goes to stderr: as one line that is replaced on a terminal, and as a line for each step in a log."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self.quiet = quiet
        self.verbose = verbose
        self._logged: set[str] = set()

    def step(self, text: str) -> AbstractContextManager[object]:
        if self.quiet:
            return nullcontext()
        text = one_line(replace_in_text(text))
        if _is_terminal(sys.stderr):
            return _spinner.step(text)
        if text not in self._logged:
            self._logged.add(text)
            write_line(text, sys.stderr)
        return nullcontext()

    def announce(self, text: str) -> None:
        if not self.quiet:
            say_wrapped(continued(replace_in_text(text)), stream=sys.stderr)

    def ran(self, command: str, seconds: float, status: int | None, output: str) -> None:
        if not self.verbose:
            return
        if status is None:
            ending = _("stopped after {seconds:.2f} s").format(seconds=seconds)
        else:
            ending = _("exit {status} after {seconds:.2f} s").format(status=status, seconds=seconds)
        heading = f"$ {one_line(replace_in_text(command))}  ({ending})"
        text = secrets.replace_in_file(output.rstrip(), lambda _secret: secrets.MASK, is_code=True)
        if text:
            text = continued(f"\n{replace_in_text(text)}")
        say((heading, "dim"), text, stream=sys.stderr)
