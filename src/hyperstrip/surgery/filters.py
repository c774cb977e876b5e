"""Narrows a model's activations by kind, name pattern or predicate."""

import difflib
import glob
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from hyperstrip.errors import InputError
from hyperstrip.surgery.kinds import KINDS, RELU_LIKE, kind_named
from hyperstrip.surgery.sites import Site
from hyperstrip.text import listed

Rule = str | Callable[[Site], bool]
Rules = Rule | Iterable[Rule] | None
Kinds = str | type | Iterable[str | type] | None


def select(
    model: nn.Module, sites: Sequence[Site], kinds: Kinds, include: Rules, exclude: Rules
) -> list[Site]:
    """The chosen sites: at least one, and all of them replaceable."""
    wanted = RELU_LIKE if kinds is None else [_checked_kind(kind) for kind in _as_list(kinds)]
    included, excluded = _as_list("*" if include is None else include), _as_list(exclude)
    known = [name for name, _ in model.named_modules(remove_duplicate=False)]
    known += [name for site in sites for name in site.names]
    for rule in (*included, *excluded):
        _check_rule(rule, known)
    chosen = [
        site
        for site in sites
        if any(_is_kind(site, kind) for kind in wanted)
        and any(_matches(site, rule) for rule in included)
        and not any(_matches(site, rule) for rule in excluded)
    ]
    if not chosen:
        raise InputError(_nothing_chosen(sites))
    if fixed := [site for site in chosen if site.fixed_at]:
        raise InputError(_cannot_replace(fixed, excluded))
    return chosen


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    several = isinstance(value, Iterable) and not isinstance(value, str | nn.Module)
    return list(value) if several else [value]


def _checked_kind(kind: Any) -> str | type:
    if isinstance(kind, type):
        return kind
    name = str(kind).lower().replace("-", "_")
    if found := name if name in KINDS else kind_named(name):
        return found
    raise InputError(f"Unknown kind {kind!r}. Give a module class, or any of {', '.join(KINDS)}.")


def _is_kind(site: Site, kind: str | type) -> bool:
    return isinstance(site.layer, kind) if isinstance(kind, type) else site.kind == kind


def _check_rule(rule: Any, known: list[str]) -> None:
    """A mistyped `exclude` would otherwise convert what was to be kept."""
    if isinstance(rule, type | nn.Module) or not (isinstance(rule, str) or callable(rule)):
        raise InputError(
            f"Cannot select by a {type(rule).__name__}. Give include= and exclude= name patterns "
            "or predicates, and give classes to kinds=."
        )
    # Whether a call is seen depends on the example, so its pattern need not match.
    if isinstance(rule, str) and not rule.endswith("()") and not _fits(known, rule):
        close = difflib.get_close_matches(rule, known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"Nothing in the model is named {rule!r}.{hint} Use the names that "
            "model.named_modules() gives, with * for any text."
        )


def _matches(site: Site, rule: Rule) -> bool:
    return _fits(site.names, rule) if isinstance(rule, str) else bool(rule(site))


def _fits(names: Iterable[str], pattern: str) -> bool:
    """A pattern takes what it names and everything inside that."""
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for name in names)


def _nothing_chosen(sites: Sequence[Site]) -> str:
    if not sites:
        return "Found no activation in the model to replace. Add a layer such as Cone() yourself."
    counts = Counter(site.kind for site in sites)
    first = {site.kind: site.name for site in reversed(sites)}
    found = ", ".join(f"{n} {kind} (such as {first[kind]!r})" for kind, n in counts.items())
    return (
        f"Found nothing to replace: the model has {found}, and none is selected. "
        "Widen kinds=, include= or exclude=. By default, only ReLU-like kinds are replaced."
    )


def _cannot_replace(fixed: Sequence[Site], excluded: Sequence[Rule]) -> str:
    places = list(dict.fromkeys(f"{site.kind} in {site.fixed_at}" for site in fixed))
    patterns = [rule for rule in excluded if isinstance(rule, str)]
    patterns += dict.fromkeys(_pattern(site, several=len(fixed) > 3) for site in fixed)
    return (
        f"Cannot replace a call that is written into the code: {listed(places, most=3)}. "
        f"The model is unchanged. Make the call a module, or keep it with exclude={patterns}."
    )


def _pattern(site: Site, several: bool) -> str:
    return f"*{site.kind}()" if several and site.slot is None else glob.escape(site.name)
