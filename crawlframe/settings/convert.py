"""Reading a setting's value as a type, also when the command line gave it as text."""

from __future__ import annotations

import copy
import json
from typing import Any

_BOOLEANS = {"true": True, "false": False}


def to_bool(value: Any) -> bool:
    if isinstance(value, str) and value.lower() in _BOOLEANS:
        return _BOOLEANS[value.lower()]
    return bool(int(value))


def to_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split(",") if value else []
    return list(value)


def to_dict(value: Any) -> dict[Any, Any]:
    return dict(json.loads(value) if isinstance(value, str) else value)


def to_dict_or_list(value: Any) -> dict[Any, Any] | list[Any]:
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith(("{", "[")) else value.split(",")
    if not isinstance(value, dict | list | tuple):
        raise ValueError(value)
    return dict(copy.deepcopy(value)) if isinstance(value, dict) else list(value)
