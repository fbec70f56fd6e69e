"""Logging of a run's loss and PSNR as CSV, as TensorBoard events and as a plot."""

import csv
import io
import logging
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

from viewfill.models.serialization import replace_file
from viewfill.training.checkpoint import RunState

LOG_FILENAME = "log.csv"
PLOT_FILENAME = "curves.png"
_logger = logging.getLogger(__name__)
_COLUMNS = ["step", "minutes", "rate", "loss", "psnr"]


class MetricsLogger:
    """Appends rows to `state.history`, each with the PSNR from `validate` on the data `label`."""

    def __init__(
        self, directory: Path, state: RunState, validate: Callable[[], float], label: str
    ) -> None:
        self.directory, self.state, self.validate, self.label = directory, state, validate, label
        purge_step = state.step + 1 if state.step else 0  # steps after the checkpoint are repeated
        self._writer = SummaryWriter(str(directory / "tensorboard"), purge_step=purge_step)

    def log_metrics(self, **metrics: float) -> None:
        metrics["psnr"], step = self.validate(), self.state.step
        self.state.history.append({"step": step, "minutes": self.state.seconds / 60, **metrics})
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, step)

    def format_last_row(self) -> str:
        row = self.state.history[-1]
        return (
            f"step {row['step']}: loss {row['loss']:.5f}, {row['psnr']:.2f} dB on {self.label}, "
            f"after {row['minutes']:.1f} min"
        )

    def write_files(self) -> None:
        writer = csv.DictWriter(buffer := io.StringIO(), _COLUMNS)
        writer.writeheader()
        writer.writerows(self.state.history)
        files = {LOG_FILENAME: buffer.getvalue().encode(), PLOT_FILENAME: self._render_plot()}
        for name, content in files.items():
            try:
                replace_file(self.directory / name, content)
            except PermissionError:  # Windows cannot replace a file that is open elsewhere
                _logger.warning(
                    f"cannot replace {self.directory / name}, which may be open in another "
                    "program; the next checkpoint, or the same command again, will update it"
                )
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _render_plot(self) -> bytes:
        figure = Figure((10, 3.6))
        figure.subplots_adjust(0.08, 0.14, 0.98, 0.9, wspace=0.2)
        titles = {"loss": "Training loss", "psnr": f"PSNR on {self.label}, dB"}
        for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
            rows = [row for row in self.state.history if key in row]
            axes.plot([row["step"] for row in rows], [row[key] for row in rows], marker=".")
            axes.set(title=title, xlabel="step")
            axes.grid(alpha=0.3)
        figure.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()
