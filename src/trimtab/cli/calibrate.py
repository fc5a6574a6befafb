import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click
import msgspec

from trimtab.cli._files import CannotRun, decimal_option, encoding_option, explained, show_rejects
from trimtab.cli._outputs import protect_inputs
from trimtab.cli._terminal import printable
from trimtab.core.slots import RESAMPLE_TARGET, shares_of
from trimtab.offline import calibrate
from trimtab.offline.files import Layout
from trimtab.offline.samples import read_samples
from trimtab.wire.config.consistency import Consistency


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option("--slot", "slots", multiple=True, metavar="NAME", help="Use only this. Repeatable.")
@click.option(
    "--samples",
    "batch",
    type=click.IntRange(min=2),
    default=5,
    show_default=True,
    help="For plain labels: how many samples the agent draws for one check.",
)
@click.option("--check", "existing", metavar="FILE", help="Validate this reference; fit none.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the fit here.")
@decimal_option
@encoding_option
def command(
    paths: tuple[str, ...],
    slots: tuple[str, ...],
    batch: int,
    existing: str | None,
    out: Path | None,
    decimal: Literal["point", "comma"] | None,
    encoding: str,
) -> None:
    """Fit a consistency reference to good samples in CSV or JSON Lines, or validate one.

    Exits with 1 if a sample was rejected or the reference does not fit, and 2 if it cannot run.
    """
    if existing and (slots or out):
        raise click.UsageError("--check fits nothing, so it takes neither --slot nor --out")
    protect_inputs("--out", out, paths)
    reference = _load(existing) if existing else None
    with explained():
        wanted = list(reference.shares()) if reference else slots
        samples = read_samples(paths, wanted, Layout(decimal=decimal, encoding=encoding))
    for note in samples.notes:
        click.echo(printable(note), err=True)
    show_rejects(samples.rejects)
    try:
        if reference:
            fits = _validate(samples.rows, reference, batch)
        else:
            fits = _fit(samples.rows, batch, out)
    except calibrate.CannotFit as error:
        raise CannotRun(printable(str(error))) from None
    raise SystemExit(not fits or bool(samples.rejects))


def _load(path: str) -> Consistency:
    from trimtab.client.consistency import Reference

    try:
        return Reference(path).config
    except OSError as error:
        raise CannotRun(printable(f"{path}: {error.strerror}")) from None
    except ValueError as error:
        raise CannotRun(printable(str(error))) from None


def _fit(rows: Sequence[calibrate.Sample], batch: int, out: Path | None) -> bool:
    reference = calibrate.fit(rows, batch)
    document = {"slots": reference.slots, "kl_threshold": reference.kl_threshold}
    text = json.dumps(msgspec.to_builtins(document), indent=2)  # ASCII: safe on any terminal
    if out is None:
        click.echo(text)
    else:
        try:
            out.write_text(text + "\n")
        except OSError as error:
            raise CannotRun(printable(f"{out}: {error.strerror}")) from None
    unit = f"{batch} samples at a time" if calibrate.are_labels(rows) else "one output"
    names = ", ".join(slot.name for slot in reference.slots)
    said = f"Fitted {names} to {len(rows):,} samples: {reference.kl_threshold:g} nats for {unit}."
    click.echo(printable(said), err=True)
    return True


def _validate(rows: Sequence[calibrate.Sample], reference: Consistency, batch: int) -> bool:
    rate, pooled = calibrate.validate(rows, reference, batch)
    for name, share in sorted(shares_of(pooled).items(), key=lambda item: -item[1]):
        click.echo(printable(f"{name}: {pooled[name]:.4f} nats, {share:.0%} of the KL"))
    kl, limit = sum(pooled.values()), reference.pooled_limit(len(rows))
    fits = rate < RESAMPLE_TARGET and kl <= limit
    click.echo(
        f"The reference {'fits' if fits else 'does not fit'} these {len(rows):,} samples: "
        f"{rate:.1%} would be resampled (target: under {RESAMPLE_TARGET:.0%}), and together "
        f"they are {kl:.4f} nats from it (limit: {limit:.4f})."
    )
    return fits
