"""Checkpoints of the official SGAligner code, read without running anything that they hold."""

import io
import pickle
import re
import warnings
from pathlib import Path
from typing import NoReturn

import torch

from sgalign.errors import InputError
from sgalign.io.files import reading
from sgalign.learned import ATTRIBUTES_FILES, MODULES_FILE, RELATIONS_FILE
from sgalign.learned.checkpoint import Card, Tensors, build_network
from sgalign.learned.config import Architecture
from sgalign.learned.network import Network
from sgalign.learned.words import UNRELATED, Vocabularies, Vocabulary

_LETTER_OF_MODULE = {"point": "P", "pct": "P", "gat": "S", "gcn": "S", "rel": "R", "attr": "A"}
_LAYERS_OF_LETTER = {"P": "object_", "S": "structure_", "R": "meta_embedding_rel", "A": "meta_embedding_attr"}


def read_torch_file(path: Path) -> Tensors:
    """Through torch's restricted loader, which builds tensors and plain containers and calls nothing else."""
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # damage surfaces as any of a dozen types
        raise InputError(
            f"{path}: is not a checkpoint, is damaged, or holds Python objects besides tensors, which are never loaded"
        ) from error
    tensors = content.get("model", content) if isinstance(content, dict) else None
    if not isinstance(tensors, dict) or not all(isinstance(value, torch.Tensor) for value in tensors.values()):
        raise InputError(f"{path}: has no tensors under the key 'model', as an official checkpoint has")
    return {str(name): tensor for name, tensor in tensors.items()}


def official_network(path: Path, tensors: Tensors) -> tuple[Network, dict[str, str]]:
    """The network, and for each kind of word whose vocabulary is not beside the checkpoint, the file to put there."""
    tensors = {_our_name(name): tensor for name, tensor in tensors.items()}
    if any(tensors.get(name, torch.empty(0)).ndim != 2 for name in ("fusion.weight", "meta_embedding_rel.weight")):
        raise InputError(f"{path}: is neither a checkpoint of `sgalign train` nor an official SGAligner or EVA one")
    architecture = _architecture(path, tensors)
    relations = _words(path.with_name(RELATIONS_FILE))
    attributes = _words(path.with_name(ATTRIBUTES_FILES[0])) or _words(path.with_name(ATTRIBUTES_FILES[1]))
    lacking = {}
    if "R" in architecture.modalities and not relations:
        lacking["relations"] = f"3DSSG's {RELATIONS_FILE}"
    if "A" in architecture.modalities and not attributes:
        lacking["attributes"] = f"the {ATTRIBUTES_FILES[0]} that it was trained with"
    vocabularies = Vocabularies(
        relations=_vocabulary(path, "relations", relations, tensors.get("meta_embedding_rel.weight")),
        attributes=_vocabulary(path, "attributes", attributes, tensors.get("meta_embedding_attr.weight")),
    )
    return build_network(path, Card(architecture, vocabularies), _in_use(tensors, architecture)), lacking


def _our_name(name: str) -> str:
    """Less the prefix of a multi-GPU run, and with one name for a weight that older files give two."""
    return re.sub(r"\.lin_(src|dst)\.", ".lin.", name.removeprefix("module."))


def _architecture(path: Path, tensors: Tensors) -> Architecture:
    encoder = "pct" if any(name.startswith("object_encoder.sa1.") for name in tensors) else "pointnet"
    model = "sgaligner" if any(name.endswith(".att_src") for name in tensors) else "eva"
    count = len(tensors["fusion.weight"])
    listed = path.with_name(MODULES_FILE)
    if listed.exists():
        modules = re.findall(r"\w+", " ".join(_words(listed)).lower())
        if len(modules) != count or not set(modules) <= set(_LETTER_OF_MODULE):
            raise InputError(f"{listed}: must name {count} of {', '.join(_LETTER_OF_MODULE)}, in the config's order")
        letters = "".join(_LETTER_OF_MODULE[module] for module in modules)
    elif encoder == "pct" or count == 1:  # the only order that the official configs have had for these
        letters = "PSRA"[:count]
    else:
        raise InputError(
            f"{path}: does not record the order of its modules, and official configs had both 'point gat rel attr' "
            f"and 'gat point rel attr'; write the `modules` of its training config into {MODULES_FILE} beside it"
        )
    return Architecture(model, "published", encoder, letters)


def _in_use(tensors: Tensors, architecture: Architecture) -> Tensors:
    """Official files hold every encoder whether trained or not, batch norms that PointNet never applies, and
    PCT's shared projection twice. Their per-point layers are convolutions of width one, and ours are linear."""
    layers = ("fusion.", *(_LAYERS_OF_LETTER[letter] for letter in architecture.modalities))
    unused = ".k_conv." if architecture.encoder == "pct" else "object_encoder.bn"
    return {
        name: tensor.squeeze(2) if name.startswith("object_encoder.") and tensor.ndim == 3 else tensor
        for name, tensor in tensors.items()
        if name.startswith(layers) and unused not in name
    }


def _vocabulary(path: Path, kind: str, words: tuple[str, ...], weight: torch.Tensor | None) -> Vocabulary:
    width = 1 if weight is None else weight.shape[-1]
    if not words:  # enough for scenes without such words: 3DSSG's list opens with `none`
        return Vocabulary((UNRELATED, *[""] * (width - 1)))
    if len(words) != width:
        raise InputError(f"{path}: was trained on {width} {kind}, but the list beside it has {len(words)}")
    return Vocabulary(words)


class _PlainDataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise InputError(f"holds the Python object {module}.{name}; only a plain dict of words is read")


def _words(path: Path) -> tuple[str, ...]:
    """One word a line, or a pickled dict from word to index; nothing where there is no such file."""
    if not path.exists():
        return ()
    with reading(path):
        if path.suffix != ".pkl":
            return tuple(filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines())))
        try:
            index = _PlainDataOnly(io.BytesIO(path.read_bytes())).load()
        except (pickle.UnpicklingError, TypeError, AttributeError, LookupError) as error:
            raise ValueError(error) from error
        if not isinstance(index, dict) or set(index.values()) != set(range(len(index))):
            raise InputError("must be a dict from each word to its index, counted from 0")
        return tuple(str(word) for word in sorted(index, key=index.__getitem__))
