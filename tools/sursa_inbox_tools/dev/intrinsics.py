"""CloudFormation's intrinsic functions, as far as they can be worked out without an account."""

import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any


class Unknown(Exception):
    """Only a deploy can work it out. The argument names what is missing."""


class Intrinsics:
    def __init__(self, document: Mapping[str, Any], refs: Mapping[str, Any]) -> None:
        self._document = document
        self._refs = refs

    def text(self, node: Any) -> str | None:
        """None for `AWS::NoValue`."""
        try:
            value = self._value(node)
        except (LookupError, TypeError, ValueError) as error:
            raise Unknown(f"a valid expression ({type(error).__name__}: {error})") from None
        if not isinstance(value, str | None):
            raise Unknown("a single value")
        if value and "{{resolve:" in value:
            raise Unknown("a dynamic reference")
        return value

    def _value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [value for value in map(self._value, node) if value is not None]
        if isinstance(node, dict):
            [(name, argument)] = node.items()
            return self._call(name.removeprefix("Fn::"), argument)
        if isinstance(node, bool):
            return str(node).lower()
        return None if node is None else str(node)

    def _call(self, name: str, argument: Any) -> Any:
        # These two take arguments that must not all be worked out first.
        if name == "If":
            condition, if_true, if_false = argument
            return self._value(if_true if self._call("Condition", condition) == "true" else if_false)
        if name == "Sub":
            return (
                self._substitute(*argument) if isinstance(argument, list) else self._substitute(argument, {})
            )
        if name == "FindInMap":
            table, first, second = self._value(argument[:3])
            rows = {self._value(key): row for key, row in self._document["Mappings"][table].items()}
            row = {self._value(key): value for key, value in rows.get(first, {}).items()}
            return self._value(
                row[second] if second in row or not argument[3:] else argument[3]["DefaultValue"]
            )
        match name, self._value(argument):
            case "Ref" | "GetAtt", str(target):
                return self._ref(target)
            case "GetAtt", [resource, attribute]:
                return self._ref(f"{resource}.{attribute}")
            case "Join", [separator, list(parts)]:
                return separator.join(parts)
            case "Split", [separator, str(whole)]:
                return whole.split(separator)
            case "Select", [index, list(choices)]:
                return choices[int(index)]
            case "Base64", str(plain):
                return b64encode(plain.encode()).decode()
            case "Condition", condition:
                return self._value(self._document["Conditions"][condition])
            case "Equals", [left, right]:
                return self._value(left == right)
            case "Not", [condition]:
                return self._value(condition != "true")
            case "And" | "Or", list(conditions):
                return self._value((all if name == "And" else any)(each == "true" for each in conditions))
        raise Unknown(f"Fn::{name}")

    def _ref(self, name: str) -> Any:
        if name not in self._refs:
            raise Unknown(name)
        value = self._value(self._refs[name])
        kind = self._document["Parameters"].get(name, {}).get("Type", "")
        return [each.strip() for each in value.split(",")] if "List" in kind else value

    def _substitute(self, text: str, own: Mapping[str, Any]) -> str:
        def replace(match: re.Match[str]) -> Any:
            if (name := match[1]).startswith("!"):
                return f"${{{name[1:]}}}"
            return self._value(own[name]) if name in own else self._ref(name)

        return re.sub(r"\$\{([^}]*)\}", replace, text)
