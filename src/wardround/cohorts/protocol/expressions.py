"""A protocol's expressions, worked out for whole columns by simpleeval. They reach only numbers, min, max and known.

True is 1 and false is 0. A comparison with an unknown value is unknown, and `and`, `or` and `not` follow SQL's logic.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from wardround.arrays import Floats
from wardround.cohorts.protocol import syntax
from wardround.files.errors import WardroundError

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "known": lambda *values: np.where(np.isnan(values[0]), 0.0, 1.0),
}
_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: lambda above, below: np.where(below == 0, np.nan, above / below),
    ast.USub: np.negative,
}
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class Expression:
    def __init__(self, text: str, *, is_rule: bool = False) -> None:
        """Raises ValueError with what is wrong. A rule's whole answer is read as yes or no."""
        self.text = " ".join(text.split())
        self._tree = syntax.parse(self.text)
        self.is_condition = syntax.is_condition(self._tree)
        nodes = list(ast.walk(self._tree))
        functions = [node.func for node in nodes if isinstance(node, ast.Call)]
        self.names = sorted({node.id for node in nodes if isinstance(node, ast.Name) and node not in functions})
        asked = [*syntax.conditions(self._tree), *[self._tree] * is_rule]
        self._flags = [node for node in asked if not syntax.is_condition(node)]

    def __call__(self, columns: Mapping[str, Floats], rows: int) -> Floats:
        evaluator = _OnColumns(columns)
        with np.errstate(all="ignore"):
            for node in self._flags:
                if not is_yes_or_no(evaluator.eval(self.text, node)):
                    part = ast.unparse(node)
                    raise WardroundError(
                        f"In '{self.text}', '{part}' is read as yes or no, and has values other than 1 and 0. "
                        f"Compare it with something, such as {part} > 0."
                    )
            values = np.broadcast_to(evaluator.eval(self.text, self._tree), rows).astype(float)
        return np.where(np.isinf(values), np.nan, values)


def is_yes_or_no(values: Floats) -> bool:
    return bool((np.isin(values, (0, 1)) | np.isnan(values)).all())


def _truth(value: Any) -> Any:
    """Unknown is a half, so that `and` is the least and `or` the greatest."""
    return np.where(np.isnan(value), 0.5, np.not_equal(value, 0))


def _unknown_if_half(truth: Any) -> Any:
    return np.where(truth == 0.5, np.nan, truth)


class _OnColumns(SimpleEval):  # type: ignore[misc]
    def __init__(self, columns: Mapping[str, Floats]) -> None:
        operators = _ARITHMETIC | {ast.Not: lambda value: _unknown_if_half(1 - _truth(value))}
        super().__init__(operators=operators, functions=_FUNCTIONS, names=columns)
        self.nodes[ast.Constant] = lambda node: np.float64(node.value)

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        combine = np.minimum if isinstance(node.op, ast.And) else np.maximum
        return _unknown_if_half(reduce(combine, (_truth(self._eval(each)) for each in node.values)))

    def _eval_compare(self, node: ast.Compare) -> Any:
        sides = pairwise(self._eval(each) for each in (node.left, *node.comparators))
        truths = [
            np.where(np.isnan(left) | np.isnan(right), 0.5, _COMPARISONS[type(sign)](left, right))
            for sign, (left, right) in zip(node.ops, sides, strict=True)
        ]
        return _unknown_if_half(reduce(np.minimum, truths))

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        return np.where(_truth(self._eval(node.test)) == 1, self._eval(node.body), self._eval(node.orelse))
