"""Find the installed plugins and their methods."""

import logging
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points

import pluggy

from srflow.errors import PluginError, UsageError
from srflow.methods import hookspecs
from srflow.methods.interpolation import INTERPOLATIONS
from srflow.methods.method import Method

logger = logging.getLogger(__name__)


@dataclass
class _Registry:
    manager: pluggy.PluginManager = field(default_factory=lambda: pluggy.PluginManager("srflow"))
    #: For each name, every plugin that claims it.
    claims: defaultdict[str, dict[str, Method]] = field(default_factory=lambda: defaultdict(dict))
    loaded: bool = False

    def add(self, plugin: object, name: str) -> None:
        if self.manager.has_plugin(name) or self.manager.is_registered(plugin):
            raise PluginError(f"the plugin {name!r} is registered already; pass replace=True")
        others = list(self.manager.get_plugins())
        try:
            self.manager.register(plugin, name)
            self._check_hook_names(plugin)
            answers = self.manager.subset_hook_caller("srflow_methods", others)()
            offered = {_checked(method).name: method for answer in answers for method in answer}
        except Exception as error:
            self.manager.unregister(name=name)
            if isinstance(error, pluggy.PluginValidationError):
                raise PluginError(str(error)) from error
            raise
        for method_name, method in offered.items():
            self.claims[method_name][name] = method

    def _check_hook_names(self, plugin: object) -> None:
        """Refuse a marked function that no hook calls. One may have a second name of its own."""
        marked: defaultdict[object, list[pluggy.HookCaller]] = defaultdict(list)
        for hook in self.manager.get_hookcallers(plugin) or ():
            for each in hook.get_hookimpls():
                if each.plugin is plugin and not each.optionalhook:
                    marked[each.function].append(hook)
        for hooks in marked.values():
            if not any(hook.has_spec() for hook in hooks):
                raise PluginError(f"srflow has no hook named {hooks[0].name!r}")

    def remove(self, plugin: object, name: str) -> None:
        """Forget a plugin and its methods, or an earlier one of that name."""
        name = self.manager.get_name(plugin) or name
        self.manager.unregister(name=name)
        for method_name in [each for each, claims in self.claims.items() if name in claims]:
            del self.claims[method_name][name]
            if not self.claims[method_name]:
                del self.claims[method_name]

    def load(self, entry: EntryPoint) -> None:
        try:
            self.add(entry.load(), entry.value)
        except Exception as error:  # One broken plugin must not take the others with it.
            package = entry.dist.name if entry.dist else entry.value
            logger.warning(
                "The plugin %r failed to load (%s: %s). Repair or uninstall %s.",
                *(entry.name, type(error).__name__, error, package),
            )


_registry = _Registry()
_lock = threading.RLock()


def _loaded() -> _Registry:
    with _lock:
        if not _registry.loaded:
            _registry.loaded = True
            _registry.manager.add_hookspecs(hookspecs)
            for method in INTERPOLATIONS:
                _registry.claims[method.name]["srflow"] = method
            for entry in entry_points(group="srflow"):
                _registry.load(entry)
    return _registry


def plugins() -> pluggy.PluginManager:
    """Return the plugin manager, with every installed plugin loaded."""
    return _loaded().manager


def method_names() -> list[str]:
    """Return the names of all methods, sorted."""
    return sorted(_loaded().claims)


def get_method(name: str) -> Method:
    """Return the method of a name.

    Raises
    ------
    UsageError
        If there is none.
    PluginError
        If two plugins use the name.
    """
    claims = _loaded().claims.get(name)
    if not claims:
        raise UsageError(f"unknown method {name!r}; choose from {', '.join(method_names())}")
    if len(claims) > 1:
        raise PluginError(
            f"{' and '.join(claims)} both provide the method {name!r}; rename or uninstall one"
        )
    return next(iter(claims.values()))


def register(plugin: object, *, replace: bool = False) -> None:
    """Add a method or hooks from a script or notebook, without packaging them.

    Parameters
    ----------
    plugin : Method, or an object or module with ``@srflow.hookimpl`` functions
    replace : bool
        Let it take the place of one with the same name, as when a cell is run again.
    """
    registry = _loaded()
    if not isinstance(plugin, Method | type):
        name = registry.manager.get_canonical_name(plugin)
        if replace:
            registry.remove(plugin, name)
        registry.add(plugin, name)
        return
    method = _checked(plugin)
    if method.name in registry.claims and not replace:
        raise PluginError(f"the method {method.name!r} exists; rename it or pass replace=True")
    registry.claims[method.name] = {type(method).__module__: method}


def _checked(method: object) -> Method:
    if not isinstance(method, Method) or not isinstance(getattr(method, "name", None), str):
        raise PluginError(f"{method!r} must be an instance of srflow.Method that has a name")
    return method
