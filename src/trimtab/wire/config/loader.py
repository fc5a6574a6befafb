"""Reads the config, and says on which line it is wrong."""

import difflib
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, get_args, get_origin

import msgspec
import yaml

from trimtab.wire.config.agent import Settings
from trimtab.wire.config.base import Count, Duration, Section
from trimtab.wire.config.files import Files
from trimtab.wire.config.otlp import Otlp

T = TypeVar("T")
Key: TypeAlias = tuple[str, ...]


class ConfigError(ValueError):
    """The config cannot be used. The message names the key, and its line if it has one."""


class Config(Section, frozen=True):
    defaults: Settings = Settings()
    agents: dict[str, Settings] = {}  # each with the defaults merged in
    max_agents: Count = 2000  # per partition; configured agents are exempt
    otlp: Otlp = Otlp()
    files: Files = Files()

    def of(self, agent: str) -> Settings:
        return self.agents.get(agent, self.defaults)


class ConfigFile(msgspec.Struct, frozen=True):
    """A file as it was read, which is how a config travels in the log. Raises ConfigError."""

    path: str | None = None
    text: bytes = b""
    read_at: float = 0.0

    @classmethod
    def read(cls, path: Path | None, now: float = 0.0) -> "ConfigFile":
        try:
            return cls(str(path), path.read_bytes(), now) if path else cls(read_at=now)
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None

    def load(self) -> Config:
        return _checked(_parse(self.text, self.path), self.path)

    def pack(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self))

    @classmethod
    def unpack(cls, packed: bytes) -> "ConfigFile":
        try:
            return msgspec.msgpack.decode(zlib.decompress(packed), type=cls)
        except (zlib.error, msgspec.DecodeError) as error:
            raise ConfigError(f"the config in the log is damaged: {error}") from None


ConfigSource: TypeAlias = Config | Mapping[str, Any] | str | PathLike[str] | None


def load_config(source: ConfigSource = None) -> Config:
    """From a path, a mapping or nothing. Raises ConfigError."""
    if isinstance(source, Config):
        return source
    if isinstance(source, str | PathLike):
        return ConfigFile.read(Path(source)).load()
    return _checked(source, None)


def _checked(document: Any, source: str | None) -> Config:
    try:
        if (fault := _find_unknown_key(document, Config, ())) is None:
            document = _with_defaults(document or {})
            return _convert(document, Config)
    except RecursionError:
        raise ConfigError("the config refers to itself, or is nested too deeply") from None
    except msgspec.ValidationError:
        fault = _find_fault(document, Config, (), "")
    place = f"{source}, line {fault.line}: " if fault.line else ""
    raise ConfigError(f"{place}{'.'.join(map(str, fault.key)) or 'config'}: {fault.cause}")


class _Written(str):
    """A key that remembers its line."""

    line: int


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys stay as written, so that an agent can be called `no` or `2024`."""
        own = [key for key, _ in node.value]
        self.flatten_mapping(node)
        mapping, seen = {}, set()
        for key_node, value_node in node.value:
            key = _Written(key_node.value)
            key.line = key_node.start_mark.line + 1
            if key_node in own:
                if key in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"`{key}` is given twice", problem_mark=key_node.start_mark
                    )
                seen.add(key)
            mapping[key] = self.construct_object(value_node, deep=True)
        return mapping


def _parse(text: bytes, path: str | None) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not YAML in UTF-8: {error}") from None


def _with_defaults(document: Any) -> Any:
    if isinstance(document, Mapping) and isinstance(agents := document.get("agents"), Mapping):
        defaults = document.get("defaults") or {}
        merged = {name: _merge(defaults, own or {}) for name, own in agents.items()}
        document = {**document, "agents": merged}
    return _merge({}, document)


def _merge(base: Any, over: Any) -> Any:
    """Mappings merge key by key, and `null` takes a key away. Metric weights go as a whole."""
    if not isinstance(over, Mapping):
        return over
    base = base if isinstance(base, Mapping) else {}
    merged = {key: _merge({}, value) for key, value in base.items() if key not in over}
    for key, value in over.items():
        merged[key] = _merge(None if key == "quality" else base.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}


def _convert(value: Any, kind: type[T]) -> T:
    plain = msgspec.to_builtins(value, enc_hook=_builtin)
    return msgspec.convert(plain, kind, strict=False, dec_hook=lambda _, raw: Duration.parse(raw))


def _builtin(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@dataclass
class _Fault:
    key: Key
    cause: str

    @property
    def line(self) -> int | None:
        return next((part.line for part in self.key[::-1] if isinstance(part, _Written)), None)


def _find_unknown_key(value: Any, kind: Any, key: Key) -> _Fault | None:
    for shape in _alternatives(kind):
        valid, parts = _parts(value, shape)
        for name, part, part_kind in parts:
            if valid is not None and name not in valid:
                return _Fault((*key, name), _unknown(str(name), valid))
            if fault := _find_unknown_key(part, part_kind, (*key, name)):
                return fault
    return None


def _find_fault(value: Any, kind: Any, key: Key, cause: str) -> _Fault:
    """Descend to the innermost part that fails: msgspec's own paths leave out mapping keys."""
    try:
        _convert(value, kind)
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at `")[0]
    else:
        return _Fault(key, "")
    for shape in _alternatives(kind):
        for name, part, part_kind in _parts(value, shape)[1]:
            if (fault := _find_fault(part, part_kind, (*key, name), cause)).cause:
                return fault
        if get_origin(shape) is Literal:
            cause = f"{value!r} is not one of {', '.join(map(str, get_args(shape)))}"
    # A check across fields names the key to blame first.
    named = re.match(r"`(\w+)`", cause)
    blamed = [name for name in value if name == named[1]] if named and type(value) is dict else []
    return _Fault((*key, *blamed), cause)


def _alternatives(kind: Any) -> Iterator[Any]:
    if get_origin(kind) is Annotated:
        yield from _alternatives(get_args(kind)[0])
    elif get_origin(kind) in (Union, UnionType):
        for option in get_args(kind):
            yield from _alternatives(option)
    else:
        yield kind


def _parts(value: Any, shape: Any) -> tuple[list[str] | None, list[tuple[str, Any, Any]]]:
    """The keys that are valid, if only some are; and each part's key, value and type."""
    arguments = get_args(shape)
    if isinstance(value, list) and (get_origin(shape) is list or arguments[1:] == (...,)):
        return None, [(str(index), item, arguments[0]) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return None, []
    if get_origin(shape) is dict:
        valid = list(get_args(arguments[0])) if get_origin(arguments[0]) is Literal else None
        return valid, [(name, item, arguments[1]) for name, item in value.items()]
    if isinstance(shape, type) and issubclass(shape, msgspec.Struct):
        kinds = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
        return list(kinds), [(name, item, kinds.get(name)) for name, item in value.items()]
    return None, []


def _unknown(name: str, valid: list[str]) -> str:
    nearest = difflib.get_close_matches(name, valid, n=1, cutoff=0)
    return f"unknown key; the nearest valid one is `{nearest[0]}`" if nearest else "unknown key"
