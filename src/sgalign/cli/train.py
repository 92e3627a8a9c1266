"""`sgalign train`: a learned model from a benchmark's pairs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli.common import note, printable
from sgalign.cli.options import progress_bar
from sgalign.learned import require_torch, weights_file
from sgalign.learned.config import ENCODERS, MODELS, PRESETS, Architecture, Recipe

if TYPE_CHECKING:
    from sgalign.benchmark import Benchmark, Sample
    from sgalign.learned.dataset import Split
    from sgalign.learned.resume import Epoch


@click.command("train")
@click.argument("bench", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A folder, or a .safetensors file.")
@click.option("--model", type=click.Choice(MODELS), default=Architecture.model, help="Which network and loss.")
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    default=Architecture.preset,
    help="'published' is the paper's model, which needs both scenes in one frame.",
)
@click.option("--encoder", type=click.Choice(ENCODERS), default=Architecture.encoder, help="The object encoder.")
@click.option(
    "--modalities",
    metavar="P+S+...",
    help="Any of P(oints), S(tructure), R(elations), A(ttributes) and, unless published, L(abels).  [default: all]",
)
@click.option("--points", type=int, default=Architecture.points, help="Points sampled from each object.")
@click.option("--epochs", type=int, default=Recipe.epochs, help="Passes over the pairs; raise it to train on.")
@click.option("--batch-pairs", type=int, default=Recipe.batch_pairs, help="Pairs in a step; try 32 on a GPU.")
@click.option("--learning-rate", type=float, default=Recipe.learning_rate, help="Adam's step size.")
@click.option("--seed", type=int, default=Recipe.seed, help="Fixes the split, the weights and the order.")
@click.option("--condition", metavar="A,B", help="The conditions to train on.  [default: the benchmark's first]")
@click.option("--validation", type=Path, metavar="BENCH", help="Pairs to validate on.  [default: a tenth of the rooms]")
@click.option("--device", default="auto", help="cpu, cuda or cuda:N; auto takes a GPU where there is one.")
def command(
    bench: Path,
    out: Path,
    epochs: int,
    batch_pairs: int,
    learning_rate: float,
    seed: int,
    condition: str | None,
    validation: Path | None,
    device: str,
    **design: Any,
) -> None:
    """Train SGAligner or EVA on a benchmark's pairs (needs the 'learn' extra).

    \b
      sgalign prepare 3RScan --split train --out train-pairs
      sgalign train train-pairs --out model
      sgalign eval val-pairs --method sgaligner --weights model --out run

    The epoch with the best validation MRR is kept. After a kill, the same command goes on where it stopped.
    """
    architecture, recipe = Architecture.named(**design), Recipe(epochs, batch_pairs, learning_rate, seed)
    require_torch()
    from sgalign.learned.training import train

    benchmark = _opened(bench, "train", condition)
    held_apart = None if validation is None else _with_progress(_opened(validation, "val", condition))
    if benchmark.description.source in ("3rscan", "official") and benchmark.description.split != "train":
        note(f"{bench} is the split {benchmark.description.split!r}, not 'train': test the model on other rooms")

    with ExitStack() as bars:
        display = _Display(bars, recipe.epochs)
        history = train(_with_progress(benchmark), out, architecture, recipe, device, display, held_apart)
    best = max(reversed(history), key=lambda epoch: epoch.validation_mrr)
    click.echo(f"kept epoch {best.number} (validation MRR {best.validation_mrr:.3f}) in {printable(weights_file(out))}")


def _opened(folder: Path, split: str, condition: str | None) -> Benchmark:
    from sgalign.benchmark import open_benchmark

    return open_benchmark(folder, split, condition or next(iter(open_benchmark(folder, split).description.counts)))


def _with_progress(benchmark: Benchmark) -> Iterator[Sample]:
    with progress_bar("pairs read") as progress:
        for done, pair in enumerate(benchmark, start=1):
            yield pair
            progress(done, len(benchmark))


class _Display:
    """A line for each epoch, and a bar over all steps."""

    def __init__(self, bars: ExitStack, epochs: int) -> None:
        self._bars, self._epochs = bars, epochs

    def on_start(self, split: Split, epochs_done: int) -> None:
        note(str(split))
        if epochs_done:
            note(f"resuming after epoch {epochs_done}")
        self._progress = self._bars.enter_context(progress_bar("steps"))

    def on_step(self, done: int, total: int) -> None:
        self._progress(done, total)

    def on_epoch(self, epoch: Epoch) -> None:
        note(f"epoch {epoch.number}/{self._epochs}: loss {epoch.loss:.3f}, validation MRR {epoch.validation_mrr:.3f}")
