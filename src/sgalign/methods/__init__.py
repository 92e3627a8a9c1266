"""The table of methods by name, and `align`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from sgalign import learned
from sgalign.errors import InputError
from sgalign.methods.plugins import checked_alignment, find_function, installed_methods
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings

if TYPE_CHECKING:
    from sgalign.methods.registration import Extractor

Method = Callable[[Scene, Scene], Alignment]

DEFAULT = "geometric"
LEARNED = ("sgaligner", "eva")
# Each is the function of that name in that module of this package.
_UNTRAINED = {"position": "controls", "label": "controls", "open3d": "baselines", "kiss": "baselines"}
BUILT_IN = (DEFAULT, *LEARNED, *_UNTRAINED)


def align(
    src: Scene,
    ref: Scene,
    method: str | Callable[..., Any] = DEFAULT,
    *,
    initial: ArrayLike | None = None,
    up: ArrayLike | None = None,
    settings: Settings | None = None,
    weights: str | Path | None = None,
    extractor: Extractor | None = None,
) -> Alignment:
    """Say which objects of two scenes are the same, and find the pose that takes `src` onto `ref`.

    `method` is a name from `method_names()`, "module:function", or a function. `initial` is a guess of the pose
    and `up` the vertical direction; both serve the default method only. `weights` is a trained model's file.
    A method that only ranks nodes gets its pose from point correspondences, found by `extractor`, inside its
    best matches.
    """
    for name, scene in (("src", src), ("ref", ref)):
        if not isinstance(scene, Scene):
            raise InputError(f"{name} is a {type(scene).__name__}, not a Scene; use sgalign.load or Scene.from_points")
    settings = settings or Settings()
    found = load_method(method, initial=initial, up=up, settings=settings, weights=weights)(src, ref)
    return with_pose(found, src, ref, settings, extractor)


def with_pose(
    found: Alignment, src: Scene, ref: Scene, settings: Settings, extractor: Extractor | None = None
) -> Alignment:
    """Register from the ranking, where a method gave neither a pose nor a reason to withhold one."""
    if found.T_ref_from_src is not None or found.reason is not None:
        return found
    from sgalign.methods.registration import register

    return register(found, src, ref, settings, extractor)


def method_names() -> tuple[str, ...]:
    """The built-in methods, then those that other packages offer through the entry point `sgalign.methods`."""
    return (*BUILT_IN, *sorted(set(installed_methods()) - set(BUILT_IN)))


def load_method(
    method: str | Callable[..., Any],
    *,
    initial: ArrayLike | None = None,
    up: ArrayLike | None = None,
    settings: Settings | None = None,
    weights: str | Path | None = None,
) -> Method:
    """A method as a function of two scenes, with nothing added to what it returns."""
    settings = settings or Settings()
    if method == DEFAULT:
        from sgalign.aligner.pipeline import align_geometric

        if weights is not None:
            settings = replace(settings, affinity=_trained(learned.load_affinity, weights))
        return partial(align_geometric, settings=settings, initial=initial, up=up)
    if initial is not None or up is not None:
        raise InputError(f"only the method {DEFAULT} can use an initial pose or an up direction; leave them out")
    if isinstance(method, str) and method in LEARNED:
        return _trained(learned.load_method, weights, name=method)
    if isinstance(method, str) and method in _UNTRAINED:
        if weights is not None:
            raise InputError(f"the method {method} uses no weights; leave them out")
        return getattr(import_module(f"sgalign.methods.{_UNTRAINED[method]}"), method)
    function = users_function(method)
    options = {} if weights is None else {"weights": Path(weights)}
    return lambda src, ref: checked_alignment(function(src, ref, **options), src, ref)


def users_function(method: str | Callable[..., Any]) -> Callable[..., Any]:
    """The function behind a method that is not built in."""
    if callable(method):
        return method
    if isinstance(method, str) and ":" in method:
        return find_function(method)
    if method in installed_methods():
        return find_function(installed_methods()[method])
    raise InputError(f"there is no method {method!r}; give module:function or one of {', '.join(method_names())}")


def _trained(load: Callable[..., Any], weights: str | Path | None, **options: str) -> Any:
    """What `load` gives, read again only when the model has changed on disk."""
    files = [] if weights is None else learned.model_files(weights)
    return _load_trained(load, weights, tuple((file.resolve(), file.stat().st_mtime_ns) for file in files), **options)


@lru_cache(maxsize=2)
def _load_trained(load: Callable[..., Any], weights: str | Path | None, stamp: object, **options: str) -> Any:
    return load(weights=weights, **options)
