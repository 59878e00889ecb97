"""The library as NumPy 1 runs it on Windows, where the default integer has 32 bits.

`load` imports a second copy whose calls of NumPy are rewritten to narrow their results.
"""

import ast

import numpy as np
import rewritten

# Given no wider numbers, these return the default integer.
_DEFAULTING = {"array", "asarray", "arange", "full", "indices", "append", "repeat", "tile"}
_ACCUMULATING = {"sum", "prod", "cumsum"}


def _is_wide(value):
    if isinstance(value, (list, tuple)):
        return any(map(_is_wide, value))
    if isinstance(value, int):
        return not -(2**31) <= value < 2**31
    return value is np.int64 or getattr(value, "dtype", None) is np.dtype(np.int64)


def _call(function, /, *arguments, **options):
    name = getattr(function, "__name__", "")
    arguments = [np.int32 if each is int else each for each in arguments]
    options = {key: np.int32 if each is int else each for key, each in options.items()}
    result = function(*arguments, **options)
    given = [getattr(function, "__self__", None), *arguments, *options.values()]
    if name in _DEFAULTING | _ACCUMULATING and _is_wide(result) and not _is_wide(given):
        return result.astype(np.int32) if isinstance(result, (np.ndarray, np.int64)) else result
    return result


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        called = node.func
        if isinstance(called, ast.Attribute) and (
            getattr(called.value, "id", "") == "np" or called.attr in {"astype", *_ACCUMULATING}
        ):
            node.func, node.args = ast.Name("_narrow_call", ast.Load()), [called, *node.args]
        return node


def load():
    return rewritten.load("narrow_plugin", _Rewriter(), _narrow_call=_call)
