"""YAML 1.2 read into plain values that remember their lines. Nothing but lists, mappings and scalars is built."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from riskset.errors import InputError, Location, Problem
from riskset.language.text import Text

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_NESTING = 30

KeyPath = Sequence[str | int]
_STANDARD = "tag:yaml.org,2002:"


class Document:
    """A study file. `problems` holds the faults that did not stop the rest from being read."""

    def __init__(self, source: str, file: str) -> None:
        self.source, self.file = source, file
        self.problems: list[Problem] = []
        self._lines = source.split("\n")
        self._places: dict[tuple[str, ...], Location] = {}
        self._yaml = YAML(typ="safe", pure=True)
        # The scanner takes time in the square of the depth, so it must not be the one to find out.
        if max(accumulate(1 if sign in "[{" else -1 for sign in re.findall(r"[][{}]", source)), default=0) > 200:
            raise InputError.of(f"{file} is not a study file: it is nested too deeply", "close its brackets")
        try:
            root = self._yaml.compose(source)
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (YAMLError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
            raise InputError.of(f"{file} is not a study file: {reason}", "give a YAML text file") from None
        if root is not None:
            self._expanded(root, 0, {})
        self.content = None if root is None else self._read(root, ())
        del self._yaml

    def locate(self, path: KeyPath) -> Location | None:
        """Where the key at `path` stands, or else the nearest key above it."""
        found: tuple[str, ...] = ()
        for key in map(str, path):
            if (*found, key) in self._places:
                found = (*found, key)
        return self._places.get(found)

    def _expanded(self, node: Node, depth: int, known: dict[tuple[int, int], int]) -> int:
        """How many values a node stands for, found without expanding its aliases."""
        if (id(node), depth) not in known:
            items = [] if isinstance(node, ScalarNode) or depth > MAX_NESTING else node.value
            children = (item[1] if isinstance(node, MappingNode) else item for item in items)
            known[id(node), depth] = 1 + sum(self._expanded(child, depth + 1, known) for child in children)
        if known[id(node), depth] > MAX_VALUES or depth > MAX_NESTING:
            raise InputError.of(
                f"{self.file} expands to more than {MAX_VALUES:,} values or {MAX_NESTING} levels",
                "remove the aliases that repeat each other",
                self._extent(node)[0],
            )
        return known[id(node), depth]

    def _read(self, node: Node, path: tuple[str, ...]) -> Any:
        self._places.setdefault(path, self._extent(node)[0])
        kind = str(node.tag).removeprefix(_STANDARD)
        if isinstance(node, MappingNode) and kind == "map":
            return self._mapping(node, path)
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self._read(item, (*path, str(at))) for at, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and kind in ("str", "timestamp", "value", "merge"):
            return self._text(node)
        if isinstance(node, ScalarNode) and kind in ("int", "float", "bool", "null"):
            try:
                return self._yaml.constructor.construct_object(node)
            except (ValueError, KeyError, IndexError):
                return self._text(node)
        remedy = "put an expression that starts with `!` in quotes"
        raise InputError.of(f"the YAML tag `{node.tag}` is not allowed", remedy, self._extent(node)[0])

    def _mapping(self, node: MappingNode, path: tuple[str, ...]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value in node.value:
            place = self._extent(key_node)[0]
            if not isinstance(key_node, ScalarNode):
                raise InputError.of("a key must be a plain name", "quote a value that has brackets or braces", place)
            key = self._text(key_node)
            if key == "<<" and isinstance(value, MappingNode):
                merged |= self._read(value, (*path, key))
            elif key in own:
                remedy = f"keep this one or the one on line {self._places[*path, key].line}"
                self.problems.append(Problem(f"the key `{key}` is given twice", remedy, place))
            else:
                self._places[*path, key] = place
                own[key] = self._read(value, (*path, key))
        return merged | own

    def _text(self, node: ScalarNode) -> Text:
        text = Text(node.value)
        text.lines = self._extent(node)
        return text

    def _extent(self, node: Node) -> tuple[Location, ...]:
        start, end = node.start_mark, node.end_mark
        last = end.line if isinstance(node, ScalarNode) else start.line
        return tuple(
            self._location(line, start.column if line == start.line else 0, end.column if line == end.line else None)
            for line in range(start.line, last + 1)
        )

    def _location(self, line: int, start: int, end: int | None) -> Location:
        source = self._lines[min(line, len(self._lines) - 1)]
        return Location(self.file, line + 1, start + 1, max(len(source[start:end]), 1), source)

    def _syntax_error(self, error: MarkedYAMLError) -> InputError:
        mark = error.problem_mark or error.context_mark
        opened = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        return InputError.of(
            f"this is not valid YAML: {error.problem}{opened}",
            "check brackets and indentation; quote a value that holds `: `, or a comma inside {...}",
            self._location(mark.line, mark.column, mark.column + 1),
        )
