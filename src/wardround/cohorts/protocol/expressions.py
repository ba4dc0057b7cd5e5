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

LONGEST = 500
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "known": lambda *values: np.where(np.isnan(values[0]), 0.0, 1.0),
}
_ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.USub: np.negative}
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_SYNTAX = (ast.Name, ast.Constant, ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call)
_ALLOWED = (*_SYNTAX, *_ARITHMETIC, *_COMPARISONS, ast.And, ast.Or, ast.Not, ast.Load)


class Expression:
    def __init__(self, text: str) -> None:
        """Raises ValueError with what is wrong."""
        self.text = " ".join(text.split())
        if len(self.text) > LONGEST:
            raise ValueError(f"an expression may have {LONGEST} characters at most.")
        try:
            self._tree = ast.parse(self.text, mode="eval").body
        except SyntaxError:
            raise ValueError(f"'{self.text}' cannot be read. Write it like: lactate > 2 and not female == 1") from None
        nodes = list(ast.walk(self._tree))
        functions = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            if not isinstance(node, _ALLOWED) or (
                isinstance(node, ast.Constant) and not isinstance(node.value, int | float)
            ):
                raise ValueError(
                    f"'{self.text}' may hold only numbers, names, + - * /, comparisons, and, or, not, if and else."
                )
            if isinstance(node, ast.Call):
                name = ast.unparse(node.func)
                if name not in _FUNCTIONS or not node.args or (name == "known") != (len(node.args) == 1):
                    raise ValueError(f"'{ast.unparse(node)}' is not min(a, b), max(a, b) or known(a).")
        self.names = sorted({node.id for node in nodes if isinstance(node, ast.Name) and node not in functions})

    def __call__(self, columns: Mapping[str, Floats], rows: int) -> Floats:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(_OnColumns(columns).eval(self.text, self._tree), rows).astype(float)
        return np.where(np.isinf(values), np.nan, values)


def _truth(value: Any) -> Any:
    """Unknown is a half, so that `and` is the least and `or` the greatest."""
    return np.where(np.isnan(value), 0.5, np.not_equal(value, 0))


def _unknown_if_half(truth: Any) -> Any:
    return np.where(truth == 0.5, np.nan, truth)


class _OnColumns(SimpleEval):  # type: ignore[misc]
    def __init__(self, columns: Mapping[str, Floats]) -> None:
        operators = _ARITHMETIC | {ast.Not: lambda value: _unknown_if_half(1 - _truth(value))}
        super().__init__(operators=operators, functions=_FUNCTIONS, names=columns)
        self.nodes[ast.Constant] = lambda node: np.float64(min(node.value, 1e300))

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
