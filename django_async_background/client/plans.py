"""What all jobs of a task have in common, computed once."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from ..compat.tasks import InvalidTask
from ..compat.wagtail import WAGTAIL_OPTIONS
from ..config.settings import get_settings
from ..core.dotted_paths import path_of
from ..core.jobs import Constraints
from ..core.lanes import ANY_WORKER, Lane
from ..core.options import Policy
from ..core.payload import comparable_text, decode
from ..core.signatures import Signature
from ..core.spec import Spec
from ..core.text import storable
from ..exceptions import InvalidOption
from ..registry.registry import get_registry
from .definitions import Definition, OptionItems
from .naming import identity, stored_name

if TYPE_CHECKING:
    from .results import AnyTask

# A debounced job waits at most this many times `debounce`, counted from its first enqueue.
LONGEST_DEBOUNCE = 10
_OPTIONS_THAT_USE_KEY = {"key": ("max_running", "rate"), "unique_key": ("unique", "debounce")}


class Plan:
    """A task's name, lane, spec and final options. `get_plan` caches the instances.

    Options apply in this order, and the last wins: DEFAULTS, the decorator, the registry, `using`.
    """

    __slots__ = (
        "has_constraints",
        "has_name",
        "identity",
        "is_async",
        "lane",
        "name",
        "policy",
        "signature",
        "spec",
    )

    def __init__(
        self,
        func: Callable[..., Any],
        takes_context: bool,
        options: OptionItems,
        origin: str,
        entry_name: str | None,
        overrides: OptionItems,
    ) -> None:
        registry = get_registry()
        naming = registry.naming(func)
        chosen = registry.entries.get(entry_name or "")
        entries = [each for each in (naming, chosen) if each]
        path = path_of(func)
        merged = {**get_settings().defaults, **dict(options), **WAGTAIL_OPTIONS.get(path, {})}
        for entry in entries:
            merged.update(entry.options)
        merged.update(overrides)
        for key, users in _OPTIONS_THAT_USE_KEY.items():
            set_for_this_task = merged.get(key) and key not in get_settings().defaults
            if set_for_this_task and merged.keys().isdisjoint(users):
                raise InvalidOption(f"{key} does nothing for {path} without {' or '.join(users)}.")
        self.policy = policy = Policy(**merged)
        definition = Definition(func, takes_context, options, origin)
        self.has_name = True
        try:
            self.name = chosen.name if chosen else stored_name(definition)
        except InvalidTask:
            self.name, self.has_name = path, False  # Another backend may still run the task.
        self.identity = identity(definition, self.name, chosen)
        self.signature = get_signature(self.identity, func, takes_context)
        self.is_async = iscoroutinefunction(func)
        route = next((entry.worker for entry in reversed(entries) if entry.worker), ANY_WORKER)
        self.lane = Lane(policy.queue_name, self.is_async and not policy.process, route).encode()
        self.spec = Spec.encode(self.signature.positional, policy)
        self.has_constraints = any(
            (policy.unique, policy.debounce, policy.max_running, policy.rate, policy.expires, policy.on_failure)
        )

    def constraints(self, args: Sequence[Any], kwargs: Mapping[str, Any], scope: str, task: "AnyTask") -> Constraints:
        """Return the delay, fold key, limits, parents and expiry of one job."""
        policy, run_after, expires = self.policy, task.run_after, self.policy.expires
        delay = max(0, run_after.total_seconds()) if isinstance(run_after, timedelta) else 0
        folds = (policy.unique or policy.debounce) and not task.parents
        limited = policy.max_running or policy.rate
        identity = f"{self.identity}@{json.dumps(scope)}" if scope else self.identity
        return Constraints(
            run_after=run_after.timestamp() if isinstance(run_after, datetime) else None,
            delay=max(delay, policy.debounce or 0),
            fold_key=self._fold_key(identity, args, kwargs) if folds else None,
            longest_delay=policy.debounce and policy.debounce * (LONGEST_DEBOUNCE - 1),
            gate=self._gate(identity, args, kwargs) if limited else None,
            max_running=policy.max_running,
            rate=policy.rate.starts if policy.rate else None,
            period=policy.rate.period if policy.rate else None,
            after=task.after,
            regardless=task.regardless,
            succeeded=tuple(set(task.parents).difference(task.after)) if task.parents else (),
            expires_at=expires.timestamp() if isinstance(expires, datetime) else None,
            expires_after=None if isinstance(expires, datetime) else expires,
        )

    def _fold_key(self, identity: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        key: object
        if self.policy.unique_key:
            key = self.signature.render_key(self.policy.unique_key, args, kwargs)
        else:
            arguments = self.signature.for_keys(args, kwargs)
            typed = {
                name: text
                for name, value in arguments.items()
                if not self.signature.is_default(name, value) and (text := comparable_text(value))
            }
            plain = {name: value for name, value in arguments.items() if name not in typed}
            # A parameter's default need not be JSON. Use its type, as its repr may vary by process.
            key = decode(json.dumps(plain, default=lambda value: str(type(value)), skipkeys=True))
            key = [key, typed] if typed else key
        return _digest(json.dumps([identity, key], sort_keys=True))

    def _gate(self, identity: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        if not self.policy.key:
            return identity
        key = storable(self.signature.render_key(self.policy.key, args, kwargs))
        return f"{identity}:{key if len(key) <= 100 else _digest(key)}"


get_plan = lru_cache(maxsize=16384)(Plan)
get_signature = lru_cache(maxsize=16384)(Signature)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
