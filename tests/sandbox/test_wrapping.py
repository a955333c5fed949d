import copy
import json
import pickle
from collections import UserList

import pytest

from sandtrace._sandbox.wrapping import FunctionWrapper


def wrapped(function):
    return FunctionWrapper(function, lambda call, _, args, kwargs: call(*args, **kwargs))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_functions_and_methods_can_be_copied_and_pickled(monkeypatch, duplicate):
    monkeypatch.setattr(json, "dumps", wrapped(json.dumps))
    monkeypatch.setattr(UserList, "count", wrapped(UserList.count))
    assert duplicate(json.dumps) is json.dumps
    assert duplicate(UserList.count)(UserList("aa"), "a") == duplicate(UserList("aa").count)("a") == 2


def test_a_wrapper_describes_itself_as_its_function_does():
    assert (wrapped(json.dumps).__module__, wrapped(json.dumps).__doc__) == ("json", json.dumps.__doc__)
