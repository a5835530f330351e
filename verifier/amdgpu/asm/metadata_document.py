"""Typed access to the YAML of a metadata block, with the source position of each value."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import yaml

from verifier.amdgpu.asm.directives import SourceText
from verifier.amdgpu.asm.operands import parse_integer
from verifier.support.diagnostics import InputError, Span, Unsupported


class MetadataValue(NamedTuple):
    content: yaml.Node
    lines: Sequence[SourceText]

    @property
    def span(self) -> Span:
        return self.lines[min(self.content.start_mark.line, len(self.lines) - 1)].span

    def get_entries(self) -> list[tuple[MetadataValue, MetadataValue]]:
        if not isinstance(self.content, yaml.MappingNode):
            raise InputError("expected a map in the metadata", self.span)
        return [
            (MetadataValue(key, self.lines), MetadataValue(value, self.lines))
            for key, value in self.content.value
        ]

    def find_value(self, key: str) -> MetadataValue | None:
        return next((value for name, value in self.get_entries() if name.get_text() == key), None)

    def get_map(
        self, allowed: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, MetadataValue]:
        """Raises `Unsupported` for a key that is neither `allowed` nor `required`, unless `allowed` is None."""
        entries: dict[str, MetadataValue] = {}
        for key, value in self.get_entries():
            name = key.get_text()
            if name in entries or not (allowed is None or name in allowed or name in required):
                raise Unsupported(
                    f"the {'repeated ' * (name in entries)}metadata key {name} is not modelled", key.span
                )
            entries[name] = value
        for name in required:
            if name not in entries:
                raise InputError(f"the metadata lacks the required key {name}", self.span)
        return entries

    def get_items(self) -> list[MetadataValue]:
        if not isinstance(self.content, yaml.SequenceNode):
            raise InputError("expected a list in the metadata", self.span)
        return [MetadataValue(item, self.lines) for item in self.content.value]

    def get_text(self) -> str:
        if not isinstance(self.content, yaml.ScalarNode):
            raise InputError("expected a scalar in the metadata", self.span)
        return str(self.content.value)

    def get_boolean(self) -> bool:
        text = self.get_text()
        return text == "true" if text in ("true", "false") else bool(self.get_integer())

    def get_integer(self) -> int:
        value = parse_integer(self.get_text())
        if value is None:
            raise Unsupported(f"the metadata value '{self.get_text()}' is not modelled", self.span)
        return value


def parse_document(lines: Sequence[SourceText]) -> MetadataValue:
    try:
        content = yaml.compose("\n".join(line.text.rstrip() for line in lines), yaml.CBaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        span = lines[min(mark.line, len(lines) - 1) if mark else 0].span
        raise InputError("the metadata is not valid YAML", span, getattr(error, "problem", "")) from None
    if content is None:
        raise Unsupported("an empty metadata block is not modelled", lines[0].span)
    return MetadataValue(content, lines)
