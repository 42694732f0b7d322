"""What dshpm adds to Typer: shared options, options before the command, stricter values, and translated help."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, Any, cast, get_origin

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from dsh_pm.cli import terminal
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import Flags, UsageError
from dsh_pm.diagnostics.finding import suggest
from dsh_pm.language import _, plural

# Typer has no public names for the types of a command's context and of its help formatter.
Context = Any
Formatter = Any
Function = Callable[..., None]

_WIDEST_NAME = 24
_AS_IT_IS = "\b\n"
"""Typer keeps the lines of a paragraph that starts with this."""
_SHORT_NAMES = {"list": "ls", "remove": "rm", "keys": "ls", "unset": "rm"}


class Command(TyperCommand):
    def find_option(self, flag: str) -> TyperOption | None:
        return _own_option(self, flag)

    def arrange(self, ctx: Context, words: list[str]) -> list[str]:
        """Return the words for Typer to parse. A command that reads them in a special way overrides this."""
        return words

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        # Typer's own error would repeat the extra words, and one of them may be a secret.
        ctx.allow_extra_args = True
        with _usage_of(ctx):
            words = self.arrange(ctx, args)
            if ctx.resilient_parsing:
                return super().parse_args(ctx, words)
            self._check_values(args)
            if super().parse_args(ctx, words):
                raise UsageError(_("there are too many arguments."))
        return []

    def _check_values(self, words: list[str]) -> None:
        """Refuse what an empty shell variable leaves behind: `-p $NAME --dry-run` must not make a real change."""
        for word, *value in with_values(self, words):
            flag = word.removesuffix("=")
            if not needs_value(self, flag):
                continue
            if value and value[0].startswith("-") and value[0] != "-":
                raise UsageError(_("{name} needs a value, but an option follows it.").format(name=flag))
            if not any(value):
                raise UsageError(_("{name} needs a value.").format(name=flag))


class Group(TyperGroup):
    """A group has Typer build a command only when that command is needed."""

    def __init__(self, help: str = "", aliases: Mapping[str, str] | None = None) -> None:
        super().__init__(help=help, params=[_help_option()], add_help_option=False)
        self.aliases = dict(aliases or {})
        self._builders: dict[str, Callable[[], Command | Group]] = {}

    def command(self, name: str, shared: Sequence[str], cls: type[Command] = Command) -> Callable[[Function], Function]:
        """Declare a command. Its function gets an Invocation with the `shared` options.

        The function's docstring is the help, and each line of it that starts with `$ ` is an example.
        """

        def declare(function: Function) -> Function:
            self._builders[name] = functools.cache(lambda: _build(name, function, shared, cls))
            if name in _SHORT_NAMES:
                self.aliases[_SHORT_NAMES[name]] = name
            return function

        return declare

    def group(self, name: str, help: str, example: str) -> "Group":
        group = Group(f"{help}\n\n$ {example}")
        self._builders[name] = lambda: group
        return group

    def load(self, name: str) -> "Command | Group":
        return self._builders[name]()

    def sections(self) -> dict[str, list[str]]:
        """Return the names of the commands, under the titles that help gives them."""
        return {_("Commands"): list(self._builders)}

    def list_commands(self, ctx: Context) -> list[str]:
        return [name for names in self.sections().values() for name in names]

    def get_command(self, ctx: Context, cmd_name: str) -> "Command | Group | None":
        name = self.aliases.get(cmd_name, cmd_name)
        return self.load(name) if name in self.list_commands(ctx) else None

    def find_option(self, flag: str) -> TyperOption | None:
        """Look in the group's commands too. A flag takes a value in all of them, or in none."""
        option = _own_option(self, flag)
        for name in self.list_commands(None):
            option = option or self.load(name).find_option(flag)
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


def _build(name: str, function: Function, shared: Sequence[str], cls: type[Command]) -> Command:
    """Typer reads a command from a signature, so give it one with the function's own and the shared parameters."""

    @functools.wraps(function)
    def run(ctx: typer.Context, **values: Any) -> int:
        flags = Flags(**{field: values.pop(field) for field in shared})
        with _usage_of(ctx):
            cli = Invocation(flags, is_change="check" in shared, variables=ctx.obj or {})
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
    command = cast(Command, typer.main.get_command(app))
    command.params.append(_help_option())
    return command


@contextmanager
def _usage_of(ctx: Context) -> Iterator[None]:
    """Turn every mistake in the line into a UsageError that knows its command."""
    try:
        yield
    except UsageError as error:
        error.command = error.command or ctx.command_path
        raise
    except typer.TyperException as error:
        raise UsageError(error.format_message(), command=ctx.command_path) from None


def is_option(word: str) -> bool:
    return word.startswith("-") and word not in ("-", "--")


def _own_option(command: Command | Group, flag: str) -> TyperOption | None:
    for parameter in command.params:
        if isinstance(parameter, TyperOption) and flag in parameter.opts:
            return parameter
    return None


def _last_option(command: Command | Group, word: str) -> tuple[TyperOption | None, str]:
    """Split a word into its last option and the rest: `-qpweb` gives -p and `web`. An unknown letter gives None."""
    if word.startswith("--"):
        flag, sign, value = word.partition("=")
        return command.find_option(flag), sign + value
    for index in range(1, len(word)):
        option = command.find_option(f"-{word[index]}")
        if not option or not option.is_flag:
            break
    return option, word[index + 1 :]


def is_known_option(command: Command | Group, word: str) -> bool:
    option, _rest = _last_option(command, word)
    return option is not None


def needs_value(command: Command | Group, word: str) -> bool:
    """Tell whether the word is an option that takes the next word as its value."""
    if not is_option(word):
        return False
    option, rest = _last_option(command, word)
    return option is not None and not option.is_flag and not rest


def with_values(command: Command | Group, words: list[str]) -> Iterator[list[str]]:
    """Yield each word, together with the next if that is its value. `--` comes with all that follows it."""
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield [word, *rest]
        elif needs_value(command, word):
            yield [word, *islice(rest, 1)]
        else:
            yield [word]


def printing_option(flags: list[str], help: str, text: Callable[[Context], str]) -> TyperOption:
    """Make an option that prints a text and ends the run, as --help does."""

    def show(ctx: Context, _option: object, is_given: bool) -> None:
        if is_given and not ctx.resilient_parsing:
            terminal.say(text(ctx))
            raise typer.Exit

    return TyperOption(param_decls=flags, help=help, is_flag=True, is_eager=True, expose_value=False, callback=show)


def _help_option() -> TyperOption:
    return printing_option(["--help", "-h"], "Show this help.", _help_page)


def paragraphs(command: Command | Group) -> list[str]:
    """Return the paragraphs of a command's help, without its examples. The first is its summary."""
    prose = (command.help or "").partition("\n\n$ ")[0]
    return [" ".join(paragraph.split()) for paragraph in prose.split("\n\n")]


def _help_page(ctx: Context) -> str:
    """Typer's own page is not translated, so fill its formatter with the translated texts."""
    command = ctx.command
    page = ctx.make_formatter()
    pieces = [piece.strip("{}") for piece in command.collect_usage_pieces(ctx)]
    page.write(_("Usage: {words}").format(words=" ".join([ctx.command_path, *pieces])) + "\n")
    page.indent()
    for paragraph in paragraphs(command):
        page.write_paragraph()
        page.write_text(_wrapped(_(paragraph), page.width - page.current_indent))
    examples = command.help.split("\n$ ")[1:]
    page.write_paragraph()
    page.write_text(_AS_IT_IS + "\n  ".join([plural("Example:", "Examples:", len(examples)), *examples]))

    if isinstance(command, Group):
        name_width = max(map(len, command.list_commands(ctx)))
        for title, names in command.sections().items():
            _write_list(page, title, {name.ljust(name_width): _(paragraphs(command.load(name))[0]) for name in names})
    described: dict[str, dict[str, str]] = {"argument": {}, "option": {}}
    for parameter in command.params:
        text = _(parameter.help)
        if parameter.default:
            text = _("{text} Default: {value}.").format(text=text, value=parameter.default)
        name, _english = parameter.get_help_record(ctx)
        described[parameter.param_type_name][name] = text
    _write_list(page, _("Arguments"), described["argument"])
    _write_list(page, _("Options"), described["option"])
    return str(page.getvalue()).rstrip()


def _write_list(page: Formatter, title: str, texts: Mapping[str, str]) -> None:
    if not texts:
        return
    room = page.width - min(max(map(len, texts)), _WIDEST_NAME) - 4
    page.write("\n" + _("{title}:").format(title=title) + "\n")
    page.write_dl([(name, _wrapped(text, room)) for name, text in texts.items()], col_max=_WIDEST_NAME)


def _wrapped(text: str, width: int) -> str:
    """Typer would give a Chinese character one column, and end no line between two of them."""
    return _AS_IT_IS + "\n".join(terminal.wrapped(text, width))
