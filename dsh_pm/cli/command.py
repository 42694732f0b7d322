"""What dshpm adds to Typer: shared options, options before the command, stricter values, and translated help."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, cast, get_origin

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from dsh_pm.cli import terminal
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import Flags, UsageError
from dsh_pm.diagnostics.finding import suggest
from dsh_pm.language import _

# Typer has no public name for the types that it passes to the methods of a command.
Context = Any
Formatter = Any
Function = Callable[..., None]

_VERBATIM = "\b\n"  # Typer does not wrap a paragraph that starts with this.
_WIDEST_NAME = 24
_SHORT_NAMES = {"list": "ls", "remove": "rm", "keys": "ls", "unset": "rm"}


class Command(TyperCommand):
    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self.params.append(_help_option())

    def find_option(self, flag: str) -> TyperOption | None:
        return _own_option(self, flag)

    def arrange(self, ctx: Context, words: list[str]) -> list[str]:
        """Return the words for Typer to parse. A command that reads them in a special way overrides this."""
        return words

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        with _usage_of(ctx):
            if not ctx.resilient_parsing:
                self._check_values(args)
            # Typer's own error would repeat the extra words, and one of them may be a secret.
            ctx.allow_extra_args = True
            extra = super().parse_args(ctx, self.arrange(ctx, args))
            if extra and not ctx.resilient_parsing:
                raise UsageError(_("there are too many arguments."))
            return extra

    def _check_values(self, words: list[str]) -> None:
        """Refuse what an empty shell variable leaves behind: `-p $NAME --dry-run` must not make a real change."""
        for word, *following in with_values(self, words):
            if word == "--":
                return
            flag, sign, value = word.partition("=")
            if following:
                value = following[0]
                if is_option(value) or value == "--":
                    raise UsageError(_("{name} needs a value, but an option follows it.").format(name=flag))
            elif not (sign and flag.startswith("--") and needs_value(self, flag)):
                continue
            if not value:
                raise UsageError(_("{name} needs a value.").format(name=flag))

    def invoke(self, ctx: Context) -> Any:
        with _usage_of(ctx):
            return super().invoke(ctx)

    def format_help(self, ctx: Context, formatter: Formatter) -> None:
        _write_help(self, ctx, formatter)


class Group(TyperGroup):
    """A group has Typer build a command only when that command is needed."""

    def __init__(self, help: str = "", aliases: Mapping[str, str] | None = None) -> None:
        super().__init__(help=help, params=[_help_option()], add_help_option=False)
        self.aliases = dict(aliases or {})
        self._builders: dict[str, Callable[[], Command | Group]] = {}

    def command(self, name: str, shared: Sequence[str], cls: type[Command] = Command) -> Callable[[Function], Function]:
        """Declare a command. Its function gets an Invocation with the `shared` options, and its docstring is the help."""

        def declare(function: Function) -> Function:
            self._builders[name] = functools.cache(lambda: _build(name, function, shared, cls))
            if name in _SHORT_NAMES:
                self.aliases[_SHORT_NAMES[name]] = name
            return function

        return declare

    def group(self, name: str, help: str) -> "Group":
        group = Group(help)
        self._builders[name] = lambda: group
        return group

    def load(self, name: str) -> "Command | Group | None":
        if name not in self._builders:
            return None
        return self._builders[name]()

    def sections(self) -> dict[str, list[str]]:
        """Return the names of the commands, under the titles that help gives them."""
        return {_("Commands"): list(self._builders)}

    def list_commands(self, ctx: Context) -> list[str]:
        return [name for names in self.sections().values() for name in names]

    def get_command(self, ctx: Context, cmd_name: str) -> "Command | Group | None":
        return self.load(self.aliases.get(cmd_name, cmd_name))

    def find_option(self, flag: str) -> TyperOption | None:
        """Look in the group's commands too. A flag takes a value in all of them, or in none."""
        option = _own_option(self, flag)
        for name in self.list_commands(None):
            if option:
                break
            command = self.load(name)
            assert command
            option = command.find_option(flag)
        return option

    def command_first(self, ctx: Context, words: list[str]) -> list[str]:
        """Move the options that come before the command's name behind it, where Typer expects them."""
        options: list[str] = []
        for word, *value in with_values(self, words):
            if _own_option(self, word):
                return [word]
            if not is_option(word):
                break
            if not is_known_option(self, word) and not ctx.resilient_parsing:
                return [word]  # Typer reports it. What follows may be its value, and a secret.
            options += [word, *value]
        rest = words[len(options) :]
        if rest[:1] == ["--"]:
            rest = rest[1:]
        if not rest:
            return []
        return [rest[0], *options, *rest[1:]]

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        with _usage_of(ctx):
            words = self.command_first(ctx, args)
            if not ctx.resilient_parsing:
                self._check_name(ctx, words)
            return super().parse_args(ctx, words)

    def _check_name(self, ctx: Context, words: list[str]) -> None:
        """Typer would suggest only the commands that are built already."""
        if not words:
            raise UsageError(_("a command is missing."))
        name = words[0]
        if not is_option(name) and not self.get_command(ctx, name):
            suggestion = suggest(name, [*self.list_commands(ctx), *self.aliases], 0.6)
            message = _("there is no command '{name}'. {suggestion}").format(name=name, suggestion=suggestion)
            raise UsageError(message.strip())

    def invoke(self, ctx: Context) -> Any:
        with _usage_of(ctx):
            return super().invoke(ctx)

    def format_help(self, ctx: Context, formatter: Formatter) -> None:
        _write_help(self, ctx, formatter)


def _build(name: str, function: Function, shared: Sequence[str], cls: type[Command]) -> Command:
    """Typer reads a command from a signature, so give it one with the function's own and the shared parameters."""

    @functools.wraps(function)
    def run(ctx: typer.Context, **values: Any) -> int:
        flags = Flags(**{field: values.pop(field) for field in shared})
        cli = Invocation(flags, is_change="check" in shared, variables=ctx.obj)
        cli.run(lambda: function(cli, **values))
        cli.report.finish(ok=cli.is_ok)
        return cli.status

    parameters = [inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)]
    for parameter in inspect.signature(function).parameters.values():
        if get_origin(parameter.annotation) is Annotated:
            parameters.append(parameter)
    fields = inspect.signature(Flags).parameters
    parameters += [fields[field] for field in shared]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]

    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=cls, add_help_option=False)(run)
    return cast(Command, typer.main.get_command(app))


@contextmanager
def _usage_of(ctx: Context) -> Iterator[None]:
    """Turn every mistake in the line into a UsageError that knows its command."""
    try:
        yield
    except UsageError as error:
        error.command = error.command or ctx.command_path
        raise
    except typer.TyperException as error:
        raise UsageError(error.format_message(), ctx.command_path) from None


def is_option(word: str) -> bool:
    return word.startswith("-") and word not in ("-", "--")


def _own_option(command: Command | Group, flag: str) -> TyperOption | None:
    for parameter in command.params:
        if isinstance(parameter, TyperOption) and flag in parameter.opts:
            return parameter
    return None


def _last_flag(command: Command | Group, word: str) -> tuple[str, str]:
    """Split a word into its last flag and the rest: `-qpweb` gives `-p` and `web`. An unknown letter ends the flags."""
    if word.startswith("--"):
        flag = word.partition("=")[0]
        return flag, word.removeprefix(flag)
    for index in range(1, len(word)):
        option = command.find_option(f"-{word[index]}")
        if not option or not option.is_flag:
            return f"-{word[index]}", word[index + 1 :]
    return f"-{word[-1]}", ""


def is_known_option(command: Command | Group, word: str) -> bool:
    flag, _rest = _last_flag(command, word)
    return command.find_option(flag) is not None


def needs_value(command: Command | Group, word: str) -> bool:
    """Tell whether the word is an option that takes the next word as its value."""
    if not is_option(word):
        return False
    flag, rest = _last_flag(command, word)
    option = command.find_option(flag)
    return option is not None and not option.is_flag and not rest


def with_values(command: Command | Group, words: list[str]) -> Iterator[list[str]]:
    """Yield each word, together with the next if that is its value. `--` comes with all that follows it."""
    index = 0
    while index < len(words):
        if words[index] == "--":
            yield words[index:]
            return
        count = 2 if needs_value(command, words[index]) else 1
        yield words[index : index + count]
        index += count


def printing_option(flags: list[str], help: str, text: Callable[[Context], str]) -> TyperOption:
    """Make an option that prints a text and ends the run, as --help does."""

    def show(ctx: Context, _option: object, is_given: bool) -> None:
        if is_given and not ctx.resilient_parsing:
            terminal.say(text(ctx))
            raise typer.Exit

    return TyperOption(param_decls=flags, help=help, is_flag=True, is_eager=True, expose_value=False, callback=show)


def _help_option() -> TyperOption:
    return printing_option(["--help", "-h"], "Show this help.", lambda ctx: ctx.get_help())


def _paragraphs(command: Command | Group) -> Iterator[tuple[str, list[str]]]:
    """Yield each paragraph of a command's help as its text and its lines of examples."""
    for paragraph in (command.help or "").split("\n\n"):
        if paragraph.startswith(_VERBATIM):
            title, *examples = paragraph.removeprefix(_VERBATIM).split("\n")
            yield title, examples
        else:
            yield " ".join(paragraph.split()), []


def help_texts(command: Command | Group) -> list[str]:
    """Return the texts of a command's help that need a translation. The first is its summary."""
    texts = [text for text, _examples in _paragraphs(command)]
    return texts + [getattr(parameter, "help", None) or "" for parameter in command.params]


def _write_help(command: Command | Group, ctx: Context, formatter: Formatter) -> None:
    """Fill Typer's formatter with translated texts. They are wrapped here, as it gives a Chinese character one column."""
    pieces = [piece.strip("{}") for piece in command.collect_usage_pieces(ctx)]
    formatter.write(_("Usage: {words}").format(words=" ".join([ctx.command_path, *pieces])) + "\n")
    with formatter.indentation():
        for text, examples in _paragraphs(command):
            formatter.write_paragraph()
            formatter.write_text(_VERBATIM + "\n".join(terminal.wrapped(_(text), formatter.width - 2) + examples))

    if isinstance(command, Group):
        width = max(len(name) for name in command.list_commands(ctx))
        for title, names in command.sections().items():
            rows = []
            for name in names:
                child = command.load(name)
                assert child
                rows.append((name.ljust(width), _(help_texts(child)[0])))
            _write_section(formatter, title, rows)
    _write_section(formatter, _("Arguments"), _parameter_rows(command, ctx, TyperArgument))
    _write_section(formatter, _("Options"), _parameter_rows(command, ctx, TyperOption))


def _parameter_rows(
    command: Command | Group, ctx: Context, kind: type[TyperArgument | TyperOption]
) -> list[tuple[str, str]]:
    rows = []
    for parameter in command.params:
        record = parameter.get_help_record(ctx)
        if record and isinstance(parameter, kind) and parameter.help:
            text = _(parameter.help)
            if parameter.default:
                text = _("{text} Default: {value}.").format(text=text, value=parameter.default)
            rows.append((record[0], text))
    return rows


def _write_section(formatter: Formatter, title: str, rows: list[tuple[str, str]]) -> None:
    if not rows:
        return
    names_width = min(max(len(name) for name, _text in rows), _WIDEST_NAME)
    room = formatter.width - names_width - 4
    formatter.write_paragraph()
    formatter.write(_("{title}:").format(title=title) + "\n")
    with formatter.indentation():
        wrapped = [(name, _VERBATIM + "\n".join(terminal.wrapped(text, room))) for name, text in rows]
        formatter.write_dl(wrapped, col_max=_WIDEST_NAME)
