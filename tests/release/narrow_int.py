"""The library as NumPy 1 runs it on Windows, where the default integer has 32 bits.

`load` imports a second copy whose calls of NumPy are rewritten to narrow their results.
"""

import ast
import importlib
import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

import numpy as np
from rs_learning import rs_learning_plugin

PACKAGE = "narrow_plugin"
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


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        tree = _Rewriter().visit(ast.parse(self.get_data(self.path)))
        module._narrow_call = _call
        exec(compile(ast.fix_missing_locations(tree), self.path, "exec"), vars(module))


class _Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name == PACKAGE:
            loader = _Loader(name, rs_learning_plugin.__file__)
            spec = ModuleSpec(name, loader, is_package=True)
            spec.submodule_search_locations.extend(rs_learning_plugin.__path__)
            return spec
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{PACKAGE}.") else None
        if spec is not None:
            spec.loader = _Loader(name, spec.origin)
        return spec


@contextmanager
def load():
    sys.meta_path.insert(0, _Finder)
    try:
        yield importlib.import_module(PACKAGE)
    finally:
        sys.meta_path.remove(_Finder)
