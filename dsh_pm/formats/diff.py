"""Unified diffs that are safe to print in a public log."""

from __future__ import annotations

from collections.abc import Container, Iterator

from dsh_pm.formats import secrets
from dsh_pm.formats.bom import to_utf8
from dsh_pm.formats.matching import Matcher


def unified(name: str, before: bytes | None, after: bytes | None) -> str:
    """Lines are compared as they are and printed masked, so a changed secret still shows as a change."""
    name = name.replace("\n", "\\n")
    head = (
        f"--- {'/dev/null' if before is None else 'a/' + name}\n+++ {'/dev/null' if after is None else 'b/' + name}\n"
    )
    texts = [_text(before), _text(after)]
    if any("\0" in text for text in texts):
        return head + "Binary files differ\n"
    if texts[0] == texts[1]:
        return head + ("" if before is None or after is None else "Only the encoding differs\n")
    old, new = map(_lines, texts)
    old_masked, new_masked = (secrets.mask_lines(name, text) for text in texts)
    lines = []
    for hunk in Matcher(old, new).get_grouped_opcodes():
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@")
        for verb, start, end, new_start, new_end in hunk:
            lines += [(" " if verb == "equal" else "-") + line for line in old_masked[start:end]]
            if verb != "equal":
                lines += ["+" + line for line in new_masked[new_start:new_end]]
    return head + "".join(line.removesuffix("\r") + "\n" for line in lines)


def changed_lines(
    name: str, before: bytes | None, after: bytes | None, skipped: tuple[Container[int], Container[int]]
) -> Iterator[tuple[int, list[str]]]:
    """Each run of masked - and + lines, with the number of its first line. It leaves out the `skipped` line numbers."""
    texts = [_text(before), _text(after)]
    if any("\0" in text for text in texts):
        return
    old, new = (
        [(number, line.removesuffix("\r")) for number, line in enumerate(_lines(text), 1) if number not in skip]
        for text, skip in zip(texts, skipped, strict=True)
    )
    old_masked, new_masked = (secrets.mask_lines(name, text) for text in texts)
    matcher = Matcher([line for _, line in old], [line for _, line in new])
    for verb, start, end, new_start, new_end in matcher.get_opcodes():
        if verb != "equal":
            lines = ["-" + old_masked[number - 1] for number, _ in old[start:end]]
            lines += ["+" + new_masked[number - 1] for number, _ in new[new_start:new_end]]
            first = new[new_start] if new_start < new_end else old[start]
            yield first[0], [line.removesuffix("\r") for line in lines]


def _text(data: bytes | None) -> str:
    return to_utf8(data or b"").decode(errors="replace")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
