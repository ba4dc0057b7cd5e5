"""An expression's text as a syntax tree. Python would run much that a clinician means otherwise, so that is refused."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from wardround.trajectories.categories import indicator, level_key

LONGEST, _LARGEST = 500, 1e15
FUNCTIONS = ("min", "max", "known")
_AS_TYPED = str.maketrans(
    {
        **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"),
        **dict.fromkeys("\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", "'"),
        **dict.fromkeys("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '"'),
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{DIVISION SIGN}": "/",
        "≥": ">=",
        "≤": "<=",
        "≠": "!=",
    }
)
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_ADVICE = {
    r"(?<![<>=!])=(?!=)|=[<>]|<>": "Compare with ==, !=, <= or >=.",
    "%": "Write a percentage as a fraction, such as 0.5 * fluid_ml.",
    r"[&|~]|!(?!=)": "Join conditions with the words and, or and not.",
    r"\^|\*\*": "Write a power as a product.",
    "['\"]": "A word can only be compared with a column of words, as in ward == 'surgical'.",
    r"\d,\d": "Write numbers like 1000 and 0.25.",
    "": "Write it like: lactate > 2 and not female == 1",
}
_A_PRESSURE = re.compile(r"\d{2,3} ?/ ?[3-9]\d")
_RISING, _FALLING = (ast.Lt, ast.LtE), (ast.Gt, ast.GtE)
_ALLOWED = (
    *(ast.Name, ast.Constant, ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Load),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.And, ast.Or, ast.Not),
    *(*_RISING, *_FALLING, ast.Eq, ast.NotEq),
)


def parse(text: str) -> ast.expr:
    """Raises ValueError with what is wrong."""
    if len(text) > LONGEST:
        raise ValueError(f"an expression may have {LONGEST} characters at most.")
    plain = text.translate(_AS_TYPED).lower()
    if "#" in plain:
        raise ValueError(f"'{text}' holds a #, which would hide all that follows it. Put comments outside the quotes.")
    advice = next(advice for pattern, advice in _ADVICE.items() if re.search(pattern, plain))
    try:
        tree: ast.expr = _Literals().visit(ast.parse(plain, mode="eval").body)
    except (SyntaxError, ValueError):
        raise ValueError(f"'{text}' cannot be read. {advice}") from None
    for node in ast.walk(tree):
        if not isinstance(node, _ALLOWED) or (isinstance(node, ast.Constant) and not _is_plain_number(node.value)):
            raise ValueError(
                f"'{text}' may hold only numbers, names, + - * /, comparisons, and, or, not, if and else. {advice}"
            )
    for node in ast.walk(tree):
        for problem in _ambiguities(node, plain):
            raise ValueError(f"in '{text}', {problem}")
    return tree


def is_condition(node: ast.expr) -> bool:
    """Whether its answer can only be yes or no."""
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name(id="known")):
            return True
        case ast.IfExp():
            return is_condition(node.body) and is_condition(node.orelse)
    return False


def conditions(tree: ast.expr) -> Iterator[ast.expr]:
    """The parts that are read as yes or no."""
    for node in ast.walk(tree):
        match node:
            case ast.BoolOp():
                yield from node.values
            case ast.UnaryOp(op=ast.Not()):
                yield node.operand
            case ast.IfExp():
                yield node.test


def thousands_ambiguity(number: str) -> str:
    """1.000 is a thousand in much of the world. A needless last zero is the sign."""
    if not re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d\d0", number):
        return ""
    return f"{number} could be {float(number):g} or {number.replace('.', '')}. Write the one that you mean."


def level_name(column: str, word: str) -> str:
    return indicator(column, level_key(word))


class _Literals(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.copy_location(ast.Constant(_TRUTHS[node.id]), node) if node.id in _TRUTHS else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`ward == 'surgical'` asks whether the level `ward=surgical` is 1."""
        match node:
            case ast.Compare(ast.Name(column), [ast.Eq() | ast.NotEq()], [ast.Constant(str(word))]):
                node.left, node.comparators = ast.Name(level_name(column, word), ast.Load()), [ast.Constant(1)]
        return self.generic_visit(node)


def _is_plain_number(value: object) -> bool:
    return isinstance(value, int | float) and value < _LARGEST


def _is_fixed(node: ast.AST) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def _ambiguities(node: ast.AST, text: str) -> Iterator[str]:
    written = ast.get_source_segment(text, node) or ""
    match node:
        case ast.Constant() if ambiguity := thousands_ambiguity(written):
            yield ambiguity
        case ast.Call():
            yield from _of_a_call(node, text)
        case ast.BinOp(left=ast.Constant(), op=ast.Sub(), right=ast.Constant()):
            yield f"{written} looks like a range, and would be subtracted. Give one number, or write 2 <= x <= 4."
        case ast.BinOp(left=ast.Constant(), op=ast.Div(), right=ast.Constant()) if _A_PRESSURE.fullmatch(written):
            yield f"{written} looks like a blood pressure, and would be divided. Compare each pressure with one number."
        case ast.Compare() if not _is_a_plain_comparison(node):
            yield f"'{written}' is no single comparison or range. Write it like 2 < x <= 4, or x > 2 and y > 2."
        case ast.BoolOp() if any(map(_is_fixed, node.values)):
            yield "each side of 'and' and 'or' must be a whole condition. Write it like x == 3 or x == 4."


def _of_a_call(call: ast.Call, text: str) -> Iterator[str]:
    name, arguments = ast.unparse(call.func), call.args
    if name not in FUNCTIONS or not arguments or (name == "known") != (len(arguments) == 1):
        yield f"'{ast.unparse(call)}' is not min(a, b), max(a, b) or known(a)."
    written = [ast.get_source_segment(text, argument) for argument in arguments]
    has_comma_in_a_number = len(arguments) > 2 and any(
        re.fullmatch(r".*(?<![\w.])\d+", before or "") and re.match(r"\d", after or "") and f"{before},{after}" in text
        for before, after in pairwise(written)
    )
    if has_comma_in_a_number or sum(map(_is_fixed, arguments)) > 1:
        yield (
            f"a comma separates the values of {name}, so it cannot be part of a number. "
            "Write numbers like 1000 and 0.25, with a space after each other comma."
        )


def _is_a_plain_comparison(node: ast.Compare) -> bool:
    """Of something that varies; and if it is chained, around that thing and in one direction."""
    if len(node.ops) == 1:
        return not _is_fixed(node)
    is_one_way = any(all(isinstance(sign, way) for sign in node.ops) for way in (_RISING, _FALLING))
    return is_one_way and not any(map(_is_fixed, node.comparators[:-1]))
