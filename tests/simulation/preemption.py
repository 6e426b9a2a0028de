"""Lets a thread be stopped in the midst of the code that threads share, as the system may stop a real one.

Tracing would slow every call. So those modules are compiled once more, with a hook before each statement and
after each call, and their functions get that code for as long as it is wanted.
"""

import ast
import gc
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from unittest.mock import patch

import sursa_inbox.processing.process  # noqa: F401 (it imports all that is shared)

SHARED = (
    "sursa_inbox.processing.",
    "sursa_inbox.aws.secrets",
    "sursa_inbox.threads",
    "sursa_inbox.side_by_side",
)
HOOK = "_may_be_preempted"


class AddHooks(ast.NodeTransformer):
    def visit(self, node):
        node = self.generic_visit(node)
        if isinstance(node, ast.Call):
            return hook_at(node, node)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.If | ast.Return | ast.With):
            return [ast.copy_location(ast.Expr(hook_at(node)), node), node]
        return node


def hook_at(node, *arguments):
    return ast.copy_location(ast.Call(ast.Name(HOOK, ast.Load()), list(arguments), []), node)


def nested(code):
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from nested(each)


@cache
def hooked_functions():
    """Each function with its own code and the hooked one. Those made later take theirs from their maker's."""
    hooked = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(SHARED):
            source, path = Path(module.__file__).read_text(), module.__file__
            changed = ast.fix_missing_locations(AddHooks().visit(ast.parse(source)))
            own, new = (nested(compile(each, path, "exec")) for each in (source, changed))
            hooked |= {(path, old): code for old, code in zip(own, new, strict=True)}
    functions = (each for each in gc.get_objects() if type(each) is FunctionType)
    return [
        (function, function.__code__, code)
        for function in functions
        if (code := hooked.get((function.__code__.co_filename, function.__code__)))
    ]


@contextmanager
def preempting(preempt, steps):
    """Calls `preempt`, again and again, after as many hooks as `steps()` says."""
    left = steps()

    def hook(result=None):
        nonlocal left
        left -= 1
        if left < 0:
            left = steps()
            preempt()
        return result

    with patch(f"builtins.{HOOK}", hook, create=True):
        try:
            for function, _, hooked in hooked_functions():
                function.__code__ = hooked
            yield
        finally:
            for function, own, _ in hooked_functions():
                function.__code__ = own
