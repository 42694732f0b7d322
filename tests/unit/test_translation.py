"""The Chinese texts, and the choice of the language. After a change of a text, run scripts/translations.py."""

import gettext
import re
import string
from contextvars import copy_context

import pytest
import translations
from support.commands import commands

from dsh_pm import language
from dsh_pm.audit import report
from dsh_pm.audit.check import Verdict
from dsh_pm.checks.rules import State
from dsh_pm.cli import app
from dsh_pm.cli.options import UsageError
from dsh_pm.cli.terminal import width_of, wrapped
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.host.model import PresetForm

CHINESE = "[\u4e00-\u9fff]"
VERBATIM = {
    "code": r"`[^`]+`",
    "command": r"'(?:dshpm|dsh|pnpm|npm|git) [^']+'|(?<=[:：]) ?dshpm [a-z]+(?: [-\w{}]+)* (?:\{\w+\}|[A-Z]+)$",
    "flag": r"(?<![\w-])--?[a-zA-Z][\w-]*",
    "variable": r"\b[A-Z]+_[A-Z_]+\b",
}


@pytest.fixture(scope="module")
def known():
    return translations.translated()


def in_chinese(work, *arguments):
    def run():
        language.translator.set(app.translator({"DSHPM_LANG": "zh"}, "utf-8"))
        return work(*arguments)

    return copy_context().run(run)


def kept_parts(text):
    """What a translation must repeat exactly."""
    parts = {(kind, found.strip()) for kind, form in VERBATIM.items() for found in re.findall(form, text, re.ASCII)}
    return parts | {field[1:] for field in string.Formatter().parse(text) if field[1] is not None}


def test_every_text_of_the_source_is_translated_and_no_other(known):
    wanted = set(translations.source_texts())
    missing, stale = wanted - {text for text in known if known[text]}, known.keys() - wanted
    assert {"missing": missing, "stale": stale} == {"missing": set(), "stale": set()}, "Run scripts/translations.py."


def test_a_translation_keeps_placeholders_commands_flags_and_code(known):
    # The Chinese gives this layer's path, which holds a variable.
    pairs = {text: chinese for text, chinese in known.items() if chinese and text != "the home patch file"}
    assert {text: chinese for text, chinese in pairs.items() if kept_parts(text) != kept_parts(chinese)} == {}


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("{name} is missing.", "缺少 {名称}。"),
        ("after {seconds:g} s", "{seconds} 秒后"),
        ("Add --boot.", "请加上 --启动。"),
        ("Run `dshpm doctor --fix`.", "请运行 `dshpm doctor`。"),
        ("Run 'dshpm cache clean'.", "请运行 'dshpm cache'。"),
        ("Remove it: dshpm config unset {row}", "请删除它：dshpm config set {row}"),
        ("Check DSHPM_PNPM.", "请检查 DSH_PNPM。"),
    ],
)
def test_a_changed_part_is_noticed(text, wrong):
    assert kept_parts(text) != kept_parts(wrong)


def test_no_sentence_is_left_in_english(known):
    sentences = [text for text in known if len(re.sub(r"\{.*?\}", "", text).split()) > 2]
    assert [text for text in sentences if known[text] == text] == []


def test_the_compiled_file_holds_exactly_the_translations(known):
    with translations.MO.open("rb") as file:
        compiled = gettext.GNUTranslations(file)._catalog
    assert {text: chinese for text, chinese in compiled.items() if text} == {k: v for k, v in known.items() if v}


def test_a_gbk_console_can_show_every_translation(known):
    assert [text for text in known.values() if text.encode("gbk", "ignore").decode("gbk") != text] == []


def test_every_state_and_verdict_has_a_chinese_word():
    words = [*State, *Verdict, *PresetForm, *report._CHECKS]
    assert [word for word in words if not re.fullmatch(f"{CHINESE}+", in_chinese(language.term, word))] == []


@pytest.mark.parametrize(
    ("env", "encoding", "wanted"),
    [
        ({"DSHPM_LANG": "zh", "LANG": "en_US.UTF-8"}, "utf-8", "选项"),
        ({"LANG": "zh_CN.UTF-8"}, "utf-8", "选项"),
        ({"DSHPM_LANG": "", "LANGUAGE": "zh_CN:en", "LANG": "C"}, "cp936", "选项"),
        ({"DSHPM_LANG": "en", "LANG": "zh_CN.UTF-8"}, "utf-8", "Options"),
        ({"LC_ALL": "C", "LANG": "zh_CN.UTF-8"}, "utf-8", "Options"),
        ({"DSHPM_LANG": "fr"}, "utf-8", "Options"),
        ({"DSHPM_LANG": "zh"}, "cp1252", "Options"),
    ],
)
def test_the_first_variable_that_is_set_decides(env, encoding, wanted):
    assert app.translator(env, encoding)("Options") == wanted


def test_every_help_page_is_chinese_and_fits_80_columns(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    for path in [(), *dict(commands())]:
        in_chinese(app.dispatch, [*path, "--help"])
        lines = capsys.readouterr().out.splitlines()
        assert lines[0].startswith("用法：") and re.search(CHINESE, lines[2]), path
        assert [line for line in lines if re.search(CHINESE, line) and width_of(line) > 80] == []


def test_no_line_starts_with_punctuation_at_any_width():
    text = "文件以 BOM（字节顺序标记）开头，DSH 将无法启动。请运行 `dshpm doctor`、`undo`；或者：手动修正。"
    for width in range(16, 60):
        lines = wrapped(text, width)
        assert "".join(lines).replace(" ", "") == text.replace(" ", "")
        assert all(width_of(line) <= width and line[0] not in "，。；：、）" and line[-1] != "（" for line in lines)


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("list -p --all", "-p 需要一个值，但它后面是一个选项。"),
        ("list a", "参数过多。"),
        ("config sett", "没有 'sett' 这个命令。你是指 'set' 吗？"),
        ("config", "缺少命令。"),
    ],
)
def test_dshpms_own_usage_errors_are_translated(words, wanted):
    with pytest.raises(UsageError) as caught:
        in_chinese(app.dispatch, words.split())
    assert str(caught.value) == wanted


def test_no_text_is_taken_for_a_secret(known):
    assert [text for text in (*known, *known.values()) if replace_in_text(text) != text] == []
