"""G.729 parameters laid out for a network, with no speech synthesis."""

from collections.abc import Iterator

import numpy as np

from whosevoice.features import g729
from whosevoice.features.filterbank import mel
from whosevoice.features.front_ends import Frames
from whosevoice.media.recording import Recording
from whosevoice.types import Band, Floats

_N_BINS = 40
_N_PITCH_BINS = 20
_N_EXCITATION_FEATURES = 4

# The envelope is sampled twice for each bin, so that a sharp formant cannot fall between two bins.
_RADIANS = 700 * np.expm1(np.linspace(mel(120), mel(3800), 2 * _N_BINS + 1) / 1127) * (2 * np.pi / 8000)
_ANGLES = np.outer(np.arange(1, 11), _RADIANS)
_COSINES, _SINES = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)
_TRIANGLES = np.maximum(1 - np.abs(np.arange(len(_RADIANS))[:, None] - 2 * np.arange(_N_BINS) - 1) / 2, 0)
_TILT = 1 + 0.97**2 - 2 * 0.97 * np.cos(_RADIANS)  # the filterbank's pre-emphasis
_POOLING = (_TRIANGLES * _TILT[:, None]).astype(np.float32)

# A row of soft bins for each delay, which comes in thirds of a sample.
_DELAY_POSITIONS = np.log(np.arange(57, 3 * 145) / 57) / np.log(3 * 144 / 57) * (_N_PITCH_BINS - 1)
_PITCH_BINS = np.maximum(1 - np.abs(_DELAY_POSITIONS[:, None] - np.arange(_N_PITCH_BINS)), 0).astype(np.float32)


class Coded:
    """The spectrum that the envelope and the excitation's level imply, then the pitch and the gains."""

    name = "coded"
    n_bins = n_telephone_bins = _N_BINS
    n_features = _N_BINS + _N_PITCH_BINS + _N_EXCITATION_FEATURES

    def blocks(self, recording: Recording) -> Iterator[Frames]:
        return (Frames(_features(piece), piece.good) for piece in g729.parameters(recording))

    def band(self, values: Floats) -> Band:
        return "narrowband"


def _features(parameters: g729.Parameters) -> Floats:
    coefficients = g729.lpc(parameters.lsf)
    response = np.square(coefficients @ _COSINES + 1)
    response += np.square(coefficients @ _SINES)
    log_levels = parameters.level * np.float32(np.log(10) / 10)
    log_level = (log_levels[:, :1] + log_levels[:, 1:]) / 2
    envelope = np.log(np.reciprocal(response + 1e-9) @ _POOLING) + log_level

    gains = parameters.pitch_gain
    thirds = np.rint(3 * parameters.delay).astype(int)
    weights = np.square(gains.clip(0, 1))
    rows = _PITCH_BINS.take(thirds - 57, axis=0, mode="clip")
    pitch = rows[:, 0] * weights[:, :1] + rows[:, 1] * weights[:, 1:]

    # The fixed codebook's share of the excitation tells breathy voices from clear ones.
    innovation = np.log(parameters.code_gain[:, 1:] + 1) - log_levels[:, 1:] / 2 - 10
    glide = np.log(parameters.delay[:, 1:] / parameters.delay[:, :1]).clip(-0.05, 0.05) * 20
    return np.hstack([envelope, pitch, gains, innovation.clip(-3, 3), glide * weights[:, 1:]])
