"""Which files git would keep, by its ignore files, settings and index. It needs no git and no repository."""

# Only a folder in a repository waits for these.
__lazy_modules__ = ["dulwich.index", "dulwich.object_format"]

import codecs
import io
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from dulwich.config import ConfigFile, StackedConfig, match_glob_pattern
from dulwich.ignore import IgnoreFilter, Pattern, default_user_ignore_filter_path, read_ignore_patterns
from dulwich.index import UnsupportedIndexFormat, read_index
from dulwich.object_format import get_object_format

from keepgate.errors import KeepgateError


@dataclass(frozen=True)
class _Rules:
    """For the entries of one folder."""

    patterns: tuple[tuple[Path, list[Pattern]], ...]
    """Of each ignore file, with the folder that they start from. A later pattern overrules an earlier."""
    tracked: frozenset[str]
    """The files in git's index, and the folders that hold them."""
    ignore_case: bool


def kept_files(folder: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    """Files and links, in order. If the repository ignores all of the folder, its rules do not count."""
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)
    rules = _rules_from(top)
    for below in accumulate(folder.relative_to(top).parts, Path.joinpath, initial=top):
        if below != top:
            rules = _enter(below, rules) if _is_kept(below, rules) else _rules_from(below)
    return _walk(folder, rules, skip)


def _walk(folder: Path, rules: _Rules, skip: Callable[[Path], bool]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not _is_kept(path, rules) or skip(path):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _walk(path, _enter(path, rules), skip)


def _is_kept(path: Path, rules: _Rules) -> bool:
    return str(path) in rules.tracked or not _is_ignored(path, rules)


def _is_ignored(path: Path, rules: _Rules) -> bool:
    is_folder = path.is_dir()
    for base, patterns in reversed(rules.patterns):
        name = os.fsencode("/".join(path.parts[len(base.parts) :]))
        for pattern in reversed(patterns):
            if pattern.matches(name, is_folder):
                return pattern.is_exclude
    return False


def _enter(folder: Path, rules: _Rules) -> _Rules:
    if (folder / ".git").exists():
        return _rules_from(folder)
    if _is_ignored(folder, rules):
        # It is entered only for the files in it that git tracks.
        return replace(rules, patterns=((folder, [Pattern(b"*")]),))
    own = _patterns_in(folder / ".gitignore", rules.ignore_case)
    return replace(rules, patterns=(*rules.patterns, (folder, own))) if own else rules


def _rules_from(top: Path) -> _Rules:
    """For the top of a repository, or of a folder that is in none."""
    # In a worktree or a submodule, `.git` is a file that names the real one.
    git = top / (os.fsdecode(_content(top / ".git")).removeprefix("gitdir:").strip() or ".git")
    shared = git / os.fsdecode(_content(git / "commondir")).strip()
    try:
        config = _config(git, shared)
        ignore_case = _setting(config, "core", "ignorecase", "false").lower() in ("true", "yes", "on", "1")
        users = top / Path(default_user_ignore_filter_path(config)).expanduser()
        tracked = frozenset(_tracked(top, git / "index", config))
    except (ValueError, RuntimeError, AssertionError, struct.error, UnsupportedIndexFormat) as error:
        raise KeepgateError(f"git's settings or index for {top} cannot be read: {error}") from None
    files = (users, shared / "info/exclude", top / ".gitignore")
    return _Rules(tuple((top, _patterns_in(file, ignore_case)) for file in files), tracked, ignore_case)


def _config(git: Path, shared: Path) -> StackedConfig:
    def is_this_repository(pattern: str) -> bool:
        whole = Path("**", Path(pattern).expanduser(), "**" * pattern.endswith("/"))
        return match_glob_pattern(str(git.resolve()), str(whole))

    # dulwich passes over `includeIf` in the user's files unless it is given the conditions.
    conditions = {"gitdir:": is_this_repository}
    paths = [shared / "config", *(Path(str(each.path)) for each in StackedConfig.default_backends())]
    return StackedConfig(
        [ConfigFile.from_path(path, condition_matchers=conditions) for path in paths if path.is_file()]
    )


def _setting(config: StackedConfig, section: str, name: str, default: str) -> str:
    try:
        return config.get(section, name).decode()
    except KeyError:
        return default


def _tracked(top: Path, index: Path, config: StackedConfig) -> Iterator[str]:
    if content := _content(index):
        hash_name = _setting(config, "extensions", "objectformat", "sha1")
        for entry in read_index(io.BytesIO(content), get_object_format(hash_name)):
            yield from accumulate(os.fsdecode(entry.name).split("/"), os.path.join, initial=str(top))


def _patterns_in(file: Path, ignore_case: bool) -> list[Pattern]:
    lines = read_ignore_patterns(io.BytesIO(_content(file).removeprefix(codecs.BOM_UTF8)))
    return IgnoreFilter(lines, ignore_case, str(file)).patterns


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
