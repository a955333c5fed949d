"""wrapt's wrappers refuse to be copied or pickled. These allow it, as the functions that they stand for do."""

import copy
from pkgutil import resolve_name
from typing import Any

import wrapt


def _reduce(wrapper: Any, *_: object) -> tuple[Any, ...]:
    function = wrapper.__wrapped__
    if wrapper._self_instance is not None:
        return getattr, (wrapper._self_instance, function.__name__)
    return resolve_name, (f"{function.__module__}:{function.__qualname__}",)


def _copy(wrapper: Any, memo: dict[int, Any] | None = None) -> Any:
    if memo is None or wrapper._self_instance is None:
        return wrapper
    return getattr(copy.deepcopy(wrapper._self_instance, memo), wrapper.__name__)


class _BoundWrapper(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    __reduce_ex__ = _reduce
    __copy__ = __deepcopy__ = _copy


class FunctionWrapper(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _BoundWrapper
    __reduce_ex__ = _reduce
    __copy__ = __deepcopy__ = _copy
