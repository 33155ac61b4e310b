"""One run: preflight, the supervised process, and its receipt."""

import sys
from importlib import import_module
from types import ModuleType


class _Callable(ModuleType):
    """Importing this package takes the name of the function `router.dispatch`, so it is both."""

    def __call__(self, *args: object, **options: object) -> object:
        return import_module("router.api").dispatch(*args, **options)


sys.modules[__name__].__class__ = _Callable
