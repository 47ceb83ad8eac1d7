"""Names for configs that show every value in which they differ."""

import dataclasses
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jdbn.core import checks, rates

_LONGEST_LISTED = 8  # entries: a longer array would crowd out the rest of its label

type Setting = tuple[type, str]
"""A class, and the name of one of its fields."""


def labels(configs: Sequence[object]) -> list[str]:
    """Each config's `repr`, extended by the settings that differ between the configs.

    A setting is compared among all the configs that hold its class, at any depth.

    >>> import jdbn
    >>> labels([jdbn.DBN(pretrain=jdbn.CD(epochs=epochs)) for epochs in (2, 10)])
    ['DBN(pretrain=CD(epochs=2))', 'DBN(pretrain=CD(epochs=10))']
    """
    exact, rounded = (_variants(configs, exact) for exact in (True, False))
    varying = {setting: rounded[setting] < count for setting, count in exact.items() if count > 1}
    return [_text(config, varying, exact=False) for config in configs]


def _variants(configs: Sequence[object], exact: bool) -> dict[Setting, int]:
    """For each setting, how many different texts the configs give it."""
    seen = defaultdict(set)
    for config in configs:
        own = defaultdict(list)
        for setting, value in _settings(config):
            own[setting].append(_text(value, None, exact))
        for setting, texts in own.items():
            seen[setting].add(tuple(texts))
    return {setting: len(texts) for setting, texts in seen.items()}


def _settings(value: Any) -> Iterator[tuple[Setting, object]]:
    """Every field at any depth of `value`, with what it holds."""
    if _is_instance(value):
        for field in dataclasses.fields(value):
            item = rates.plain(getattr(value, field.name))
            yield (type(value), field.name), item
            yield from _settings(item)
    elif type(value) in (tuple, list, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _settings(item)


def _text(value: Any, varying: dict[Setting, bool] | None, exact: bool) -> str:
    """Format `value`, rounded unless `exact`.

    `varying` holds the settings to show even at their default, each with whether it must be exact
    to tell the configs apart. With None, every setting is shown.
    """
    if type(value) is dict:
        items = (f"{key!r}: {_text(item, varying, exact)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if type(value) in (tuple, list):
        items = ", ".join(_text(item, varying, exact) for item in value)
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if not _is_instance(value):
        return _leaf_text(value, exact)
    if varying is not None and not _varies(value, varying):
        return repr(value)
    shown = []
    for field in dataclasses.fields(value):
        setting, item = (type(value), field.name), rates.plain(getattr(value, field.name))
        if varying is None:
            shown.append(f"{field.name}={_text(item, None, exact)}")
        elif setting in varying or _varies(item, varying) or not _same(item, field.default):
            shown.append(f"{field.name}={_text(item, varying, varying.get(setting, False))}")
    return f"{type(value).__name__}({', '.join(shown)})"


def _leaf_text(value: Any, exact: bool) -> str:
    if not isinstance(value, jax.Array | np.ndarray | np.generic) or checks.is_key(value):
        return repr(value) if exact else getattr(value, "__name__", None) or repr(value)
    array = np.asarray(value)
    if array.size > _LONGEST_LISTED:
        checksum = f"#{zlib.crc32(array.tobytes()):08x}" if exact else ""
        return f"{array.dtype}{list(array.shape)}{checksum}"
    if array.ndim:
        return f"[{', '.join(_leaf_text(item, exact) for item in array)}]"
    return str(array) if exact or array.dtype.kind != "f" else f"{array:.4g}"


def _varies(value: object, varying: dict[Setting, bool]) -> bool:
    return any(setting in varying for setting, _ in _settings(value))


def _same(first: object, second: object) -> bool:
    return _text(first, None, exact=True) == _text(second, None, exact=True)


def _is_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)
