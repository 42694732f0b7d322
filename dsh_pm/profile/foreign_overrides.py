"""What a bundle changes in rows that are not its own."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.dataclasses import dataclass
from dsh_pm.formats.values import Js, truthy
from dsh_pm.language import _
from dsh_pm.profile.compose import Composition, Origin, Row, Tier

_SANDBOX_ROWS = frozenset(
    {"sandbox", "sandbox-policy", "bash-sandbox", "pwsh-sandbox", "fs-sandbox", "approval", "permission"}
)


@dataclass(frozen=True)
class ForeignOverride:
    row: Row
    item: Origin

    @property
    def plugin(self) -> str:
        return self.item.layer.name

    @property
    def keys(self) -> list[str]:
        return [key for key in self.item.fields if key not in ("id", "name", "insert")]

    @property
    def controls_sandbox(self) -> bool:
        """The row decides what the agent may do without asking."""
        return self.row.id in _SANDBOX_ROWS and self.row.origin.layer.tier is Tier.IN_BOX

    def describe(self) -> str:
        """It names keys and no values, which may be secret."""
        switch = self.item.fields.get("disabled")
        if self.keys != ["disabled"] or isinstance(switch, Js):
            text = _("{plugin} replaces {keys} in row '{row}' of {owner}")
        elif truthy(switch):
            text = _("{plugin} disables row '{row}' of {owner}")
        else:
            text = _("{plugin} enables row '{row}' of {owner}")
        text = text.format(plugin=self.plugin, keys=", ".join(self.keys), row=self.row.id, owner=self.row.origin.layer)
        return _("{change}, which controls the sandbox").format(change=text) if self.controls_sandbox else text


def find(tree: Composition) -> Iterator[ForeignOverride]:
    for row in tree.rows:
        for item in row.origins[1:]:
            is_foreign = item.layer.tier is Tier.BUNDLE and item.layer.name != row.origin.layer.name
            if is_foreign and (found := ForeignOverride(row, item)).keys:
                yield found
