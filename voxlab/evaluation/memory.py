"""Estimates of peak memory, so that infeasible parameters are refused before any training."""

import math

import numpy as np
import psutil

from voxlab.errors import UsageError
from voxlab.models.registry import MAP_SIZE
from voxlab.parallel import get_worker_count
from voxlab.params import Params

FLOAT_BYTES = 4
MAX_VOWEL_S = 5
CNN_BATCH_SIZE = 32
CNN_ACTIVATION_COPIES = 14  # all layers' outputs and gradients, relative to the first convolution's output
SCATTERING_BATCH_SIZE = 512
LSTM_ACTIVATION_COPIES = 10  # the gates, the states and their gradients, for each unit and frame


def estimate_memory(params: Params, durations_s: np.ndarray) -> dict[str, float]:
    """Estimate the peak memory of each family of models.

    Parameters
    ----------
    params : Params
    durations_s : ndarray of shape (n_recordings,)

    Returns
    -------
    dict
        Bytes, by the change of parameters that would reduce them.
    """
    concurrent_folds = min(get_worker_count(), params.folds)
    dataset_copies = 2 + 2 * concurrent_folds  # the cache's and the study's; each fold's subset and its scaled copy
    segment_count = np.maximum(np.minimum(durations_s, MAX_VOWEL_S) // params.segment_s, 1).sum()

    mel_frame_count = (1000 * params.segment_s - params.mel_window_ms) // params.mel_hop_ms + 1
    activation_copies = concurrent_folds * CNN_BATCH_SIZE * params.cnn_channels * CNN_ACTIVATION_COPIES
    cnn_floats = params.mel_bands * mel_frame_count * (dataset_copies * segment_count + activation_copies)

    octave_count = max(int(math.log2(params.invariance_s * params.sample_rate_hz)), 1)
    path_count = params.q1 * octave_count * (1 + params.q2 * octave_count / 2)
    scattering_frame_count = params.segment_s * params.sample_rate_hz / 2**octave_count
    batch_floats = 3 * min(segment_count, SCATTERING_BATCH_SIZE) * scattering_frame_count
    scattering_floats = path_count * (batch_floats + dataset_copies * segment_count)

    optimizer_copies = 4 * concurrent_folds  # the weights, their gradient and Adam's two moments
    dbn_floats = MAP_SIZE * (dataset_copies * len(durations_s) + optimizer_copies * params.dbn_units)
    return {
        "Raise mel_hop_ms, or lower mel_bands, cnn_channels or segment_s": FLOAT_BYTES * cnn_floats,
        "Raise invariance_s, or lower q1, q2, sample_rate_hz or segment_s": FLOAT_BYTES * scattering_floats,
        "Lower dbn_units, or split the cohort": FLOAT_BYTES * dbn_floats,
    }


def check_memory(params: Params, durations_s: np.ndarray) -> None:
    """Raise `UsageError` if an estimate of `estimate_memory` exceeds the machine's memory."""
    for remedy, required_bytes in estimate_memory(params, durations_s).items():
        require_memory(required_bytes, remedy)


def estimate_lstm_memory(frame_count: int, layer_count: int, hidden_size: int) -> int:
    """Estimate the bytes for backpropagation through a bidirectional LSTM, for a batch of `frame_count` frames."""
    return FLOAT_BYTES * LSTM_ACTIVATION_COPIES * frame_count * layer_count * 2 * hidden_size


def require_memory(required_bytes: float, remedy: str) -> None:
    """Raise `UsageError` with `remedy` if the machine has less memory than `required_bytes`."""
    total_bytes = psutil.virtual_memory().total
    if required_bytes > total_bytes:
        raise UsageError(
            f"These parameters need about {required_bytes / 1e9:,.0f} GB of memory, "
            f"and this machine has {total_bytes / 1e9:,.0f} GB. {remedy}."
        )
