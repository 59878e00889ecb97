"""A second copy of the library, whose source is rewritten as it is imported."""

import ast
import importlib
import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

from rs_learning import rs_learning_plugin


@contextmanager
def load(package, rewriter, **names):
    """Import it as `package`, with `names` among the globals of every module."""

    class Loader(SourceFileLoader):
        def exec_module(self, module):
            tree = rewriter.visit(ast.parse(self.get_data(self.path)))
            vars(module).update(names)
            exec(compile(ast.fix_missing_locations(tree), self.path, "exec"), vars(module))

    class Finder:
        @staticmethod
        def find_spec(name, path, target=None):
            if name == package:
                spec = ModuleSpec(name, Loader(name, rs_learning_plugin.__file__), is_package=True)
                spec.submodule_search_locations.extend(rs_learning_plugin.__path__)
                return spec
            spec = PathFinder.find_spec(name, path) if name.startswith(f"{package}.") else None
            if spec is not None:
                spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder)
    try:
        yield importlib.import_module(package)
    finally:
        sys.meta_path.remove(Finder)
