"""The table of methods by name, and `align`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from sgalign import learned
from sgalign.aligner.hints import NO_HINTS, Hints, checked_hints
from sgalign.errors import InputError
from sgalign.methods.plugins import BatchMethod, Extractor, checked_alignment, find_function, installed_methods
from sgalign.methods.plugins import batched as batched
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Prior, Settings

Method = Callable[[Scene, Scene], Alignment]

DEFAULT = "geometric"
LEARNED = ("sgaligner", "eva")
CONTROLS = ("random", "position", "label", "label-box")
BASELINES = ("open3d", "kiss")
UNTRAINED = (*CONTROLS, *BASELINES)
BUILT_IN = (DEFAULT, *LEARNED, *UNTRAINED)


def align(
    src: Scene,
    ref: Scene,
    method: str | Callable[..., Any] = DEFAULT,
    *,
    initial: ArrayLike | None = None,
    up: ArrayLike | None = None,
    prior: Prior | None = None,
    matches: Iterable[tuple[int, int]] | None = None,
    scale: str = "fixed",
    settings: Settings | None = None,
    weights: str | Path | None = None,
    extractor: Extractor | None = None,
) -> Alignment:
    """Say which objects of two scenes are the same, and find the pose that takes `src` onto `ref`.

    `method` is a name from `method_names()`, "module:function", or a function. `weights` is a trained model's
    file. The default method alone takes hints: `initial` is a guess of the pose, `prior` knowledge of it, `up` the
    vertical, `matches` (source id, reference id) pairs known to be one object, and `scale` "fixed" or "free".
    A method that only ranks nodes gets its pose from point correspondences, found by `extractor`, inside its
    best matches.
    """
    for name, scene in (("src", src), ("ref", ref)):
        if not isinstance(scene, Scene):
            raise InputError(f"{name} is a {type(scene).__name__}, not a Scene; use sgalign.load or Scene.from_points")
    settings = settings or Settings()
    hints = checked_hints(src, ref, initial, up, prior, matches, scale)
    found = load_method(method, hints=hints, settings=settings, weights=weights)(src, ref)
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
    hints: Hints = NO_HINTS,
    settings: Settings | None = None,
    weights: str | Path | None = None,
) -> Method:
    """A method as a function of two scenes, with nothing added to what it returns."""
    settings = settings or Settings()
    if method == DEFAULT:
        from sgalign.aligner.pipeline import align_geometric

        if weights is not None:
            settings = replace(settings, affinity=_trained(learned.load_affinity, weights))
        return partial(align_geometric, settings=settings, hints=hints)
    if hints.given:
        raise InputError(
            f"only the method {DEFAULT} can use initial, up, prior, matches or a free scale; leave them out"
        )
    if isinstance(method, str) and method in LEARNED:
        return _trained(learned.load_method, weights, name=method)
    if isinstance(method, str) and method in UNTRAINED:
        if weights is not None:
            raise InputError(f"the method {method} uses no weights; leave them out")
        if method in BASELINES:
            return partial(getattr(import_module("sgalign.methods.baselines"), method), settings=settings)
        return getattr(import_module("sgalign.methods.controls"), method.replace("-", "_"))
    function = users_function(method)
    options = {} if weights is None else {"weights": Path(weights)}
    return lambda src, ref: checked_alignment(function(src, ref, **options), src, ref)


def batch_size(method: str | Callable[..., Any]) -> int:
    """How many pairs a method takes at once."""
    return 1 if method in BUILT_IN else getattr(users_function(method), "sgalign_batch", [1])[0]


def load_batch_method(method: str | Callable[..., Any], settings: Settings, weights: Path | None) -> BatchMethod:
    """As `load_method`, but from a list of pairs to a list of answers."""
    if batch_size(method) > 1:
        _, answer_batch = vars(users_function(method))["sgalign_batch"]
        return answer_batch if weights is None else partial(answer_batch, weights=weights)
    alone = load_method(method, settings=settings, weights=weights)
    return lambda pairs: [alone(*pair) for pair in pairs]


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
