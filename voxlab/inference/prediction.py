"""Scores for audio files from the model of a finished run: `voxlab predict`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from voxlab.audio.files import Paths, list_input_files
from voxlab.audio.signal import Audio
from voxlab.data.cohort import HEALTHY, PATHOLOGICAL
from voxlab.enums import Level
from voxlab.errors import VoxlabError
from voxlab.inference.files import Row, collect_rows, count_workers, iter_in_processes, process_file, require_bandwidth
from voxlab.inference.visit_scorer import VisitScorer, format_disclaimer
from voxlab.parallel import map_in_threads
from voxlab.preprocessing.vowel_checks import Vowel
from voxlab.runs.directory import RunDirectory

# The models and torch are imported with the first vowel to score, so that a refusal does not wait for them.
if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

PREDICT_COLUMNS = ("file", "p_pathological", "label", "status")
MIN_FILES_PER_WORKER = 50  # starting a worker process takes about as long as scoring this many files
MAX_BATCH_SIZE = 64  # scattering is fastest on many vowels at once


def predict(paths: Paths, model: str | Path, *, channel: int | None = None) -> pd.DataFrame:
    """Score the first sustained vowel of each file with the primary model of a run. No score is a diagnosis.

    If the run has a visit model, a file that holds both vowels and connected speech is scored as one visit.

    Parameters
    ----------
    paths : path or iterable of paths
        Audio files, or directories of them.
    model : path
        The directory of a finished run.
    channel : int, optional
        The channel that holds the voice, counted from 1.

    Returns
    -------
    DataFrame
        A row for each file: file, p_pathological, label and status; then the scored span, start_s to end_s, and the
        file's duration, seconds. ``attrs["about"]`` is the result of `Predictor.describe_model`.
    """
    predictor = Predictor(model)
    files = list_input_files(paths)
    table = collect_rows(predictor.iter_predictions(files, channel=channel), PREDICT_COLUMNS, len(files))
    table.attrs["about"] = predictor.describe_model()
    return table


class Predictor:
    """The primary model of a finished run, with the preprocessing and the input checks that it needs.

    Parameters
    ----------
    run_path : path

    Attributes
    ----------
    run : RunDirectory
    model_name : str
    vowels : tuple of Vowel
        The vowels that the model was trained on. Any other is refused.
    threshold : float or None
        The decision threshold, or None until a vowel has been scored.

    Raises
    ------
    VoxlabError
        If the run is unfinished or has no model.
    """

    def __init__(self, run_path: str | Path) -> None:
        self.run = RunDirectory(Path(run_path).absolute())
        self.run.require_complete()
        if (model_name := self.run.get_primary_model()) is None:
            raise VoxlabError(f"{run_path} has no trained model. Run a notebook from 03 on, such as with `--only 07`.")
        self.model_name = model_name
        self.vowels = tuple(Vowel(name) for name in self.run.read_metadata().get("vowels", ["a"]))
        self.threshold: float | None = None
        self._model_paths = self.run.get_model_paths(model_name)
        self._preprocessor = self.run.load_preprocessor()
        self._visit_scorer = VisitScorer(self.run)
        self._visit_count = 0

    def iter_predictions(self, files: Sequence[Path], *, channel: int | None = None) -> Iterator[Row]:
        """Yield the rows of `predict` in the order of `files`, a batch at a time."""
        worker_count = count_workers(len(files), MIN_FILES_PER_WORKER)
        batch_size = min(math.ceil(len(files) / (2 * worker_count)), MAX_BATCH_SIZE)
        batches = batched([file.absolute() for file in files], batch_size, strict=False)
        results = iter_in_processes(partial(self._predict_batch, channel=channel), batches, worker_count)
        for file, row in zip(files, chain.from_iterable(results), strict=True):
            self.threshold = row.pop("threshold", self.threshold)
            self._visit_count += row.pop("is_visit", False)
            yield {"file": str(file)} | row

    def describe_model(self) -> str:
        """Return sentences that name the model, its cross-validated metrics and, once applied, its threshold."""
        metadata = self.run.read_metadata()
        metrics = self.run.read_metrics().loc[self.model_name]

        def format_metric(name: str, style: str) -> str:
            value, low, high = metrics.loc[name, ["value", "ci_low", "ci_high"]]
            return f"{value:{style}} ({low:{style}} to {high:{style}})"

        sentences = [
            f"Model {self.model_name}, trained on {metadata['cohort']}. On held-out speakers there: "
            f"accuracy {format_metric('accuracy', '.0%')}, "
            f"balanced accuracy {format_metric('balanced_accuracy', '.0%')}, "
            f"AUC {format_metric('auc', '.2f')}, with 95% confidence intervals."
        ]
        if self.threshold is not None:
            sentences.append(f"A vowel is labeled pathological from a threshold of {self.threshold:.4f}.")
        if self._visit_count:
            sentences.append(f"{self._visit_count} of the files held vowels and speech, and were scored as visits.")
            sentences.append(self._visit_scorer.describe_model())
        return " ".join([*sentences, format_disclaimer(self.run)])

    def _predict_batch(self, files: Sequence[Path], channel: int | None) -> list[Row]:
        rows = map_in_threads(lambda file: process_file(file, self._extract_vowel, channel), files)
        self._visit_scorer.score_rows(rows)
        if vowel_rows := [row for row in rows if "vowel" in row]:
            scores = self._score_vowels([row.pop("vowel") for row in vowel_rows])
            for row, score in zip(vowel_rows, scores[["p_pathological", "threshold"]].to_dict("records"), strict=True):
                row |= score
                row["label"] = PATHOLOGICAL if row["p_pathological"] >= row["threshold"] else HEALTHY
        return rows

    def _extract_vowel(self, audio: Audio) -> Row:
        preprocessor = self._preprocessor
        require_bandwidth(audio, preprocessor)
        # The check for a voice is the same for every run, whichever VAD located its vowels.
        analysis = replace(preprocessor, vad="bilstm").analyze(audio)
        if visit_row := self._visit_scorer.extract_mixed_recording(audio, analysis):
            return visit_row | {"is_visit": True}
        span = analysis.select_vowel(self.vowels)
        if preprocessor.vad != "bilstm":
            span, _ = preprocessor.locate_with_fallback(audio)
        return {"vowel": preprocessor.extract_vowel(audio, span), "start_s": span[0], "end_s": span[1]}

    def _score_vowels(self, vowels: list[Audio]) -> pd.DataFrame:
        """Return p_pathological and threshold for each vowel, fused and averaged as in cross-validation."""
        from voxlab.evaluation.cross_validation import predict_scores
        from voxlab.evaluation.fusion import fuse_scores
        from voxlab.evaluation.metrics import by_recording
        from voxlab.features.base import get_input_level

        level = get_input_level(self._pipelines[0])
        signals = self._preprocessor.make_signals(vowels, level)
        scores = fuse_scores([predict_scores(pipeline, signals) for pipeline in self._pipelines])
        if level == Level.RECORDING:
            return scores
        segment_counts = [len(self._preprocessor.cut_segments(vowel)) for vowel in vowels]
        return by_recording(scores.assign(row=np.repeat(range(len(vowels)), segment_counts), segment=scores.index))

    @cached_property
    def _pipelines(self) -> list[Pipeline]:
        from voxlab.runs.model_io import load_pipeline

        return [load_pipeline(path) for path in self._model_paths]
