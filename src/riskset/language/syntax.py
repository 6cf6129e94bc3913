"""The syntax tree. Nodes that differ only in spacing or place are equal."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from riskset.errors import InputError, Location
from riskset.language.text import Text, locate

Scalar = bool | int | float | str | None


@dataclass(frozen=True)
class Span:
    source: str = ""
    start: int = 0
    end: int = 0


@dataclass(frozen=True)
class Node:
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)

    @property
    def text(self) -> str:
        """The node as written, on one line."""
        return " ".join(self.span.source[self.span.start : self.span.end].split())

    @property
    def location(self) -> Location | None:
        return locate(self.span.source, self.span.start, self.span.end)

    @property
    def key(self) -> str:
        """The name of a column that holds this node's values."""
        return f"<{self!r}>"

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def refuse(self, message: str, remedy: str = "") -> InputError:
        return InputError.of(message, remedy, self.location)


@dataclass(frozen=True)
class Constant(Node):
    value: Scalar

    def __repr__(self) -> str:
        return _canonical(self.value)


@dataclass(frozen=True)
class Name(Node):
    name: str

    @property
    def spelling(self) -> Text:
        """The name as text that knows its place."""
        text = Text(self.name)
        text.lines = (self.location,) if self.location else ()
        return text


@dataclass(frozen=True)
class Items(Node):
    values: tuple[Scalar, ...]

    def __repr__(self) -> str:
        return f"[{', '.join(map(_canonical, self.values))}]"


@dataclass(frozen=True)
class Call(Node):
    """A function or an operator, with every argument in its place and defaults filled in."""

    function: str
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments


def _canonical(value: Scalar) -> str:
    """1, 1.0 and true are equal, so nodes that hold them must share a key."""
    whole = isinstance(value, int | float) and float(value).is_integer()
    return repr(int(value or 0) if whole else value)


def constant(value: Scalar) -> Constant:
    text = repr(value) if isinstance(value, str) else str(value).lower()
    return Constant(value, span=Span(text, 0, len(text)))


def column(name: str) -> Name:
    return Name(str(name), span=Span(name, 0, len(name)))
