"""Reading a processing setting: a short form, a dict of options, or a list of such dicts."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from crawlframe.pipelines.processing.fields import EVERY
from crawlframe.settings.spelling import did_you_mean

Options = Mapping[str, Any]

_SWITCHES = {"true": True, "1": True, "false": False, "0": False, "none": None}


def rules_in(setting: Any, short_option: str) -> list[Options]:
    """Return the options of each rule. What is not a dict is the value of `short_option`."""
    if isinstance(setting, str) and setting.lstrip().startswith(("{", "[")):
        try:
            setting = json.loads(setting)
        except ValueError as error:
            raise ValueError(f"it is not valid JSON: {error}") from None
    elif isinstance(setting, str):
        setting = _SWITCHES.get(setting.lower(), setting)
    if not setting:
        return []
    if isinstance(setting, Mapping):
        return [setting]
    if isinstance(setting, list | tuple) and all(isinstance(each, Mapping) for each in setting):
        return list(setting)
    return [{short_option: EVERY if setting is True else setting}]


def check_names(options: Options, known: Collection[str], what: str = "option") -> None:
    for name in options:
        if name not in known:
            hint = did_you_mean(str(name), known) or f" There are: {', '.join(sorted(known))}."
            raise ValueError(f"there is no {what} {name!r}.{hint}")


def names_in(value: Any, option: str) -> tuple[str, ...]:
    """Return the names in a list, or in one text with commas."""
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if not (names and isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)):
        raise ValueError(f"{option} must be a name or a list of names, not {value!r}")
    return tuple(names)


def checked_path(path: Any) -> str:
    if not isinstance(path, str) or not all(path.split(".")) or (path != EVERY and EVERY in path.split(".")):
        raise ValueError(f"{path!r} is not a field's name or a path such as author.name")
    return path


def paths_in(options: Options, option: str = "fields", default: Any = None) -> tuple[str, ...]:
    if (value := options.get(option, default)) is None:
        raise ValueError(f"the option {option!r} is missing")
    return tuple(map(checked_path, names_in(value, option)))


def named_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    if EVERY in paths:
        raise ValueError(f"name the fields here, since {EVERY!r} cannot stand for them")
    return paths


def flag(options: Options, option: str, *, default: bool = False) -> bool:
    if not isinstance(value := options.get(option, default), bool):
        raise ValueError(f"{option} must be true or false, not {value!r}")
    return value
