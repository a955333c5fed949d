"""What the adapters have in common: finding a backend's methods, and putting a library's values in the core's terms."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from inspect import isfunction
from typing import Any, TypeVar

from sandtrace._hosts.patching import Patches, Wrapper
from sandtrace._sandbox.command import Command

T = TypeVar("T")
Args = tuple[Any, ...]
Options = dict[str, Any]

_SHELL_CALL = re.compile(r"(?:/usr)?(?:/bin/)?(?:ba|da|z)?sh (?:--login |-l )?-l?c")
_INTERPRETER = re.compile(r"\s*(?:exec )?(?:[\w./-]*/)?(?:(?:ba|da|z)?sh|python[\d.]*|node)(?: -[\w-]*)*\s*")

in_chore = ContextVar("sandtrace.in_chore", default=False)


def wrap_implementations(base: type, wrappers: Mapping[str, Wrapper], patches: Patches) -> None:
    """Wraps these methods in every present and future subclass.

    Each is wrapped where it is defined, since a copy further down would hide a sibling's under multiple inheritance.
    """

    def only_for_base(wrapper: Wrapper) -> Wrapper:  # a mixin may serve other classes too
        return lambda call, self, a, k: wrapper(call, self, a, k) if isinstance(self, base) else call(*a, **k)

    def wrap(cls: type) -> None:
        for name, wrapper in wrappers.items():
            owner = next((parent for parent in cls.__mro__ if name in vars(parent)), None)
            method = vars(owner)[name] if owner else None
            if owner and isfunction(method) and not getattr(method, "__isabstractmethod__", False):
                patches.wrap(owner, name, wrapper if issubclass(owner, base) else only_for_base(wrapper))

    patches.each_subclass(base, wrap)


def chore(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    """Wraps a method whose commands are the library's housekeeping."""
    with setting(in_chore, True):
        return wrapped(*args, **kwargs)


async def async_chore(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    with setting(in_chore, True):
        return await wrapped(*args, **kwargs)


def argument(args: Args, kwargs: Options, position: int, name: str) -> Any:
    return args[position] if len(args) > position else kwargs.get(name)


def script_or_argv(argv: Sequence[Any]) -> str | Sequence[Any]:
    """Of `sh -c SCRIPT` the script is the command, as on the hosts that take a shell line."""
    if isinstance(argv, list | tuple) and 3 <= len(argv) <= 4 and _SHELL_CALL.fullmatch(" ".join(map(str, argv[:-1]))):
        return str(argv[-1])
    return argv


def runs_its_input(line: str) -> bool:
    """A shell or interpreter without a script: what it does shows only in what it is fed."""
    return bool(_INTERPRETER.fullmatch(line))


def metered_if_from(module: str, method: Any, command: Command) -> AbstractContextManager[None]:
    """Only the library's local backend is measured: another's child process may be a mere client, such as `ssh`."""
    return command.metered() if method.__module__ == module else nullcontext()


def manifest_hash(manifest: Any) -> str:
    text = json.dumps(manifest.model_dump(serialize_as_any=True), sort_keys=True, default=_in_a_fixed_order)
    return hashlib.sha256(text.encode()).hexdigest()


def _in_a_fixed_order(value: object) -> object:
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # an abandoned coroutine is closed in another context
            variable.reset(token)
