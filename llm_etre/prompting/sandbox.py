"""Jinja's sandbox, with a limit on the work that one prompt may take."""

import threading
from collections.abc import Mapping, Sized
from typing import Any

from jinja2 import BaseLoader, StrictUndefined, Undefined, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

MOST_STEPS = 100_000
MOST_CHARACTERS = 100_000_000  # in all the values that it computes
LARGEST_ARGUMENT = 10_000_000  # as in `text | center(N)`


class TooMuchWork(Exception):
    def __str__(self) -> str:
        return (
            f"it takes over {MOST_STEPS:,} steps or {MOST_CHARACTERS:,} characters for one prompt; "
            "shorten its loops"
        )


class _Work(threading.local):
    steps = characters = 0


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, loader: BaseLoader | None = None) -> None:
        super().__init__(
            loader=loader,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self.globals.clear()  # copied for every include, and of no use to a prompt
        self.filters["_counted"] = _counted
        self.work = _Work()

    def parse_bounded(self, source: str) -> nodes.Template:
        tree = self.parse(source)
        repeats = any(tree.find(kind) is not None for kind in (nodes.For, nodes.Macro, nodes.Block))
        return _Counting(repeats).visit(tree).set_environment(self)  # type: ignore[no-any-return]

    def render(self, name: str, variables: Mapping[str, object]) -> str:
        self.work.steps = self.work.characters = 0
        return self.get_template(name).render(variables)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """The result's size is counted before it is made."""
        if isinstance(left, int) and isinstance(right, int):
            bits = (
                left.bit_length() * abs(right) if operator == "**" else left.bit_length() + right.bit_length()
            )
            self.count(bits**2)
        elif isinstance(left, int) or isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            self.count(max(times, 0) * _size(repeated) * 8)  # a list takes eight bytes an item
        return super().call_binop(context, operator, left, right)

    def count(self, characters: int) -> None:
        work = self.work
        work.steps += 1
        work.characters += characters
        if work.steps > MOST_STEPS or work.characters > MOST_CHARACTERS:
            raise TooMuchWork


@pass_context  # also keeps Jinja from working out constants while it compiles
def _counted(context: Context, value: Any, is_argument: bool = False) -> Any:
    if is_argument and isinstance(value, int) and value > LARGEST_ARGUMENT:
        raise TooMuchWork
    assert isinstance(context.environment, Sandbox)
    context.environment.count(_size(value))
    return value


def _size(value: object) -> int:
    return len(value) if isinstance(value, Sized) and not isinstance(value, Undefined) else 0


class _Counting(NodeTransformer):
    """Passes each turn of a loop, each call and each value that can grow through `_counted`."""

    def __init__(self, repeats: bool) -> None:
        self._repeats = repeats

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.test = _wrap(node.test or nodes.Const(True))
        elif isinstance(node, nodes.Output) and self._repeats:
            node.nodes = [_wrap(each) for each in node.nodes]
        elif isinstance(node, nodes.Include | nodes.Import | nodes.FromImport):
            return nodes.If(_wrap(nodes.Const(True)), [node], [], [], lineno=node.lineno)
        elif isinstance(node, nodes.Filter | nodes.Call):
            node.args = [_wrap(each, is_argument=True) for each in node.args]
            for keyword in node.kwargs:
                keyword.value = _wrap(keyword.value, is_argument=True)
            # The callee is wrapped, and not the call, which `{% call %}` needs as it is.
            node.node = node.node and _wrap(node.node)
        elif isinstance(node, nodes.Concat | nodes.Add | nodes.Mod):
            return _wrap(node)
        return node


def _wrap(node: nodes.Node, is_argument: bool = False) -> nodes.Expr:
    return nodes.Filter(node, "_counted", [nodes.Const(is_argument)], [], None, None, lineno=node.lineno)
