"""Reading rich dependencies, such as `(a and (b or c))`, in the form that libsolv prints."""

from collections.abc import Callable
from typing import NamedTuple

_CONDITIONS = ("if", "unless", "without")
_OPERATORS = ("and", "or", "with", "else", *_CONDITIONS)


class Terms(NamedTuple):
    """The plain dependencies in one that may be rich, such as `(wanted if condition)`."""

    wanted: tuple[str, ...]
    conditions: tuple[str, ...] = ()


def split(text: str) -> tuple[list[str], list[str]]:
    """The outermost operators and their operands. A plain dependency is its own only operand."""
    if not text.startswith("("):
        return [], [text]
    operators, operands, depth = [], [list[str]()], 0
    for word in text[1:-1].split():
        if depth == 0 and word in _OPERATORS and operands[-1]:
            operators.append(word)
            operands.append([])
        else:
            operands[-1].append(word)
            depth += word.count("(") - word.count(")")
    return operators, [" ".join(words) for words in operands]


def terms(text: str) -> Terms:
    """List the plain terms of a dependency.

    With an `else`, a condition is wanted too, since installing it is one way to meet it.
    """
    if not text.startswith("("):
        return Terms((text,))
    operators, operands = split(text)
    wanted, conditions = list[str](), list[str]()
    for before, part in zip(["", *operators], map(terms, operands), strict=True):
        is_condition = before in _CONDITIONS
        conditions += [*part.wanted, *part.conditions] if is_condition else part.conditions
        if "else" in operators:
            wanted += [*part.wanted, *part.conditions]
        elif not is_condition:
            wanted += part.wanted
    return Terms(tuple(wanted), tuple(conditions))


def may_hold(text: str, is_there: Callable[[str], bool]) -> bool:
    """Whether it can be true on a machine that has some of the plain terms that are there."""
    if not text.startswith("("):
        return is_there(text)
    operators, operands = split(text)
    if "if" in operators and "else" not in operators:
        return True
    parts = [may_hold(operand, is_there) for operand in operands]
    if "or" in operators or "else" in operators:
        return any(parts)
    return all(parts) if {*operators} <= {"and", "with"} else parts[0]
