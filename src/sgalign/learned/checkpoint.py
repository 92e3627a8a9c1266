"""Our own checkpoints: safetensors, with the architecture and the vocabularies in the header."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from sgalign.errors import InputError
from sgalign.io.atomic import write_file
from sgalign.learned.config import Architecture
from sgalign.learned.network import Network
from sgalign.learned.words import Vocabularies

FORMAT_VERSION = 1
_HEADER_KEY = "sgalign"

Header = TypeVar("Header")
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Card:
    """All that it takes to rebuild a network around its tensors, and where they come from."""

    architecture: Architecture
    vocabularies: Vocabularies
    rooms: tuple[str, ...] = ()
    """Those that it was trained or validated on, as far as recorded."""
    training: str = ""
    """Equal for weights that were trained alike on the same pairs, whatever the seed."""


class _Envelope(msgspec.Struct):
    version: int
    content: msgspec.Raw


def write_tensors(path: Path, tensors: Tensors, header: object) -> None:
    envelope = _Envelope(FORMAT_VERSION, msgspec.Raw(msgspec.json.encode(header)))
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(plain, {_HEADER_KEY: msgspec.json.encode(envelope).decode()}))


def read_tensors(path: Path, header_type: type[Header]) -> tuple[Tensors, Header | None]:
    """The header is None in a safetensors file that another program wrote."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if text is None:
            return tensors, None
        envelope = msgspec.json.decode(text, type=_Envelope)
        if envelope.version > FORMAT_VERSION:
            raise InputError(f"{path}: has checkpoint format {envelope.version}, from a newer sgalign; upgrade")
        return tensors, msgspec.json.decode(envelope.content, type=header_type)
    except (safetensors.SafetensorError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: is damaged or is not a checkpoint ({error}); copy or train it again") from error


def save_network(network: Network, path: Path, rooms: tuple[str, ...] = (), training: str = "") -> None:
    write_tensors(path, network.state_dict(), Card(network.architecture, network.vocabularies, rooms, training))


def build_network(path: Path, card: Card, tensors: Tensors) -> Network:
    """A network in evaluation mode, once the tensors are seen to be exactly those that the card describes."""
    with torch.device("meta"):  # takes no memory, whatever sizes the card claims, and draws no random numbers
        network = Network(card.architecture, card.vocabularies)
    expected = network.state_dict()
    for name in sorted(expected.keys() | tensors.keys()):
        found, wanted = (tuple(side[name].shape) if name in side else "absent" for side in (tensors, expected))
        if found != wanted:
            raise InputError(f"{path}: tensors and settings disagree: {name!r} is {found} and should be {wanted}")
        if not tensors[name].isfinite().all():
            raise InputError(f"{path}: {name!r} holds values that are not finite; train the model again")
    # Copies, since safetensors maps the file, which the user may replace while the network is in use.
    network.load_state_dict({n: tensors[n].to(like.dtype, copy=True) for n, like in expected.items()}, assign=True)
    return network.eval()
