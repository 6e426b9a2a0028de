"""DynamoDB's condition expressions, as far as the inbox and Powertools use them."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

Json = dict[str, Any]
Tree = tuple[Any, ...]

COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def plain(value: Json) -> Any:
    [(kind, content)] = value.items()
    return Decimal(content) if kind == "N" else content


@cache
def parse(text: str) -> Tree:
    """A tree of tuples: the operator, then its operands."""
    tokens = re.findall(r"[#:]?\w+|<>|<=|>=|[()=<>,]", text)[::-1]

    def joined(word: str, part: Callable[[], Tree]) -> Tree:
        parts = [part()]
        while tokens and tokens[-1] == word:
            tokens.pop()
            parts.append(part())
        return parts[0] if len(parts) == 1 else (word, *parts)

    def either() -> Tree:
        return joined("OR", lambda: joined("AND", term))

    def term() -> Tree:
        first = tokens.pop()
        if first == "(":
            inner = either()
            tokens.pop()
            return inner
        if (second := tokens.pop()) == "(":
            operands = iter(tokens.pop, ")")
            return (first, *(token for token in operands if token != ","))
        if second == "BETWEEN":
            low, _, high = tokens.pop(), tokens.pop(), tokens.pop()
            return second, first, low, high
        return second, first, tokens.pop()

    tree = either()
    assert not tokens, text
    return tree


def holds(tree: Tree, item: Json, names: Json, values: Json) -> bool:
    kind, *operands = tree
    if kind in ("AND", "OR"):
        return (all if kind == "AND" else any)(holds(each, item, names, values) for each in operands)
    found: Any = item.get(names[operands[0]])
    if kind in ("attribute_exists", "attribute_not_exists"):
        return bool((found is not None) == (kind == "attribute_exists"))
    if found is None:
        return bool(kind == "<>")
    found, *given = plain(found), *(plain(values[each]) for each in operands[1:])
    match kind:
        case "<>":
            return bool(found != given[0])
        case "BETWEEN":
            return bool(given[0] <= found <= given[1])
        case "begins_with":
            return bool(found.startswith(given[0]))
        case "contains":
            return given[0] in found
    return bool(COMPARISONS[kind](found, given[0]))


def updated(item: Json, text: str, names: Json, values: Json) -> Json:
    item = dict(item)
    for verb, clauses in re.findall(r"(SET|REMOVE|ADD|DELETE) ([^A-Z]+)", text):
        for name, value in re.findall(r"(#\w+)(?: =)? ?(:\w+)?", clauses):
            name = names[name]
            if verb == "SET":
                item[name] = values[value]
            elif verb == "REMOVE":
                item.pop(name, None)
            elif "N" in values[value]:
                item[name] = {"N": str(int(item.get(name, {"N": 0})["N"]) + int(values[value]["N"]))}
            else:
                old, given = set(item.pop(name, {"SS": ()})["SS"]), set(values[value]["SS"])
                if members := sorted(old | given if verb == "ADD" else old - given):
                    item[name] = {"SS": members}
    return item
