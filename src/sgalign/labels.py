"""How words are compared: by their spelling, or by their meaning through the sentence model all-MiniLM-L6-v2."""

import os
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from sgalign.errors import InputError, require

MODEL_VARIABLE = "SGALIGN_TEXT_MODEL"
"""Names another model on the Hugging Face hub, or a local folder."""
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # the cosines below were set on these weights
NETWORK_NAMES = ("onnx/model.onnx", "model.onnx")
TOKENIZER_NAME = "tokenizer.json"
PHRASE = "a {}"  # the article makes the model read "light" or "picture" as a thing
# Different things that merely share a room (floor and ceiling, door and window) reach a cosine of about 0.6.
UNRELATED_COSINE, SAME_COSINE = 0.6, 0.8
MAX_TOKENS = 32


def plain_word(text: str) -> str:
    """In lower case, with single spaces in place of hyphens and underscores. A class number keeps its minus."""
    folded = unicodedata.normalize("NFKC", text).casefold().encode(errors="replace").decode()
    if folded.strip().removeprefix("-").isdecimal():
        return folded.strip()
    return " ".join(folded.replace("_", " ").replace("-", " ").split())


def label_key(text: str) -> str:
    """Two labels are the same if their keys are: case and spacing never matter."""
    return plain_word(text).replace(" ", "")


def label_similarity(a: Sequence[str], b: Sequence[str]) -> np.ndarray:
    """(len(a), len(b)) from 0 to 1. A class number resembles only itself, and an empty label nothing."""
    a, b = [plain_word(label) for label in a], [plain_word(label) for label in b]
    distinct = sorted({*a, *b})
    position = {label: index for index, label in enumerate(distinct)}
    rows, columns = ([position[label] for label in labels] for labels in (a, b))
    similarity = np.zeros((len(distinct), len(distinct)), np.float32)
    words = [position[label] for label in distinct if any(map(str.isalpha, label))]
    if words:
        model = _model(os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL)
        vectors = np.array([model.vector(distinct[index]) for index in words])
        nearness = (vectors @ vectors.T - UNRELATED_COSINE) / (SAME_COSINE - UNRELATED_COSINE)
        similarity[np.ix_(words, words)] = nearness.clip(0, 1)
    unspaced = np.unique([label_key(label) for label in distinct], return_inverse=True)[1]
    similarity[unspaced[:, None] == unspaced] = 1
    if "" in position:
        similarity[position[""], position[""]] = 0
    return similarity[np.ix_(rows, columns)].astype(float)


class _Model:
    """The network on one thread, with the vector of every label that it has seen."""

    def __init__(self, network: Path, tokenizer: Path) -> None:
        onnxruntime, tokenizers = require("onnxruntime", "text"), require("tokenizers", "text")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # so that results do not depend on the thread count
        try:
            self._session = onnxruntime.InferenceSession(str(network), options, providers=["CPUExecutionProvider"])
            self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
        except Exception as error:  # both libraries raise plain Exceptions
            raise InputError(f"{tokenizer.parent}: holds a damaged text model; download it again") from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self.vector = cache(self._vector)

    def _vector(self, label: str) -> np.ndarray:
        """One label at a time, so that its vector does not depend on which others came with it."""
        tokens = np.array([self._tokenizer.encode(PHRASE.format(label)).ids], np.int64)
        inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        per_token = self._session.run(None, {port.name: inputs[port.name] for port in self._session.get_inputs()})[0]
        mean = per_token[0].mean(axis=0)
        return mean / np.linalg.norm(mean)


@lru_cache(maxsize=1)
def _model(source: str) -> _Model:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        return _Model(_download(source, NETWORK_NAMES[0]), _download(source, TOKENIZER_NAME))
    network = next((folder / name for name in NETWORK_NAMES if (folder / name).is_file()), None)
    if network is None or not (folder / TOKENIZER_NAME).is_file():
        raise InputError(f"{folder}: a text model's folder needs model.onnx and {TOKENIZER_NAME}; copy both into it")
    return _Model(network, folder / TOKENIZER_NAME)


def _download(repository: str, name: str) -> Path:
    """A file of the hub. Once it is in the cache, the network is not touched again."""
    hub = require("huggingface_hub", "text")
    revision = DEFAULT_REVISION if repository == DEFAULT_MODEL else None
    try:
        cached = hub.try_to_load_from_cache(repository, name, revision=revision)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's client passes on whatever its HTTP library raises
        raise InputError(
            f"{repository}: is no folder and cannot be downloaded ({type(error).__name__}); "
            f"set {MODEL_VARIABLE} to a folder with model.onnx and {TOKENIZER_NAME}"
        ) from error
