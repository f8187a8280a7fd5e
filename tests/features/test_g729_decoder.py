import ctypes
import ctypes.util
import json
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import welch

from tests.conftest import missing
from whosevoice.features import g729
from whosevoice.features.g729 import tables
from whosevoice.features.g729.fields import pack
from whosevoice.media.g729 import read_raw, synthesize
from whosevoice.media.recording import Bitstream, FrameKind

SPEECH, SID, UNTRANSMITTED, ERASED = FrameKind
WIDTHS = np.array([1, 7, 5, 5, 8, 1, 13, 4, 3, 4, 5, 13, 4, 3, 4])


def random_fields(n_frames, seed=0):
    fields = np.random.default_rng(seed).integers(0, 2**WIDTHS, (n_frames, 15))
    fields[:, 5] = 1 - np.bitwise_count(fields[:, 4] >> 2) % 2
    return fields


def stream_of(fields, kinds=None):
    kinds = np.zeros(len(fields), np.uint8) if kinds is None else np.array(kinds, np.uint8)
    rows = ["".join(f"{value:0{width}b}" for value, width in zip(row, WIDTHS, strict=True)) for row in fields]
    frames = np.array([list(int(row, 2).to_bytes(10)) for row in rows], np.uint8)
    frames[kinds == SID, 2:] = 0
    frames[kinds > SID] = 0
    return Bitstream(frames, kinds)


def with_gaps(bitstream, seed):
    """Every 50 frames, a loss and a pause."""
    frames, kinds = bitstream.frames.copy(), bitstream.kinds.copy()
    rng = np.random.default_rng(seed)
    for at in range(10, len(kinds) - 50, 50):
        kinds[at : at + rng.integers(1, 8)] = ERASED
        kinds[at + 20 : at + 20 + rng.integers(1, 8)] = UNTRANSMITTED
        kinds[at + 20], frames[at + 20] = SID, [*rng.integers(0, 256, 2), *[0] * 8]
    frames[kinds > SID] = 0
    return Bitstream(frames, kinds)


@pytest.fixture(scope="module")
def prompt(data):
    return read_raw((data / "g729/asterisk/conf-adminmenu.g729").read_bytes(), "prompt.g729")


def test_tables_hold_the_standards_numbers(data):
    entries = json.loads((data / "g729/tables.json").read_text())
    real = {name: np.array(entry["values"]) / 2 ** entry["fraction_bits"] for name, entry in entries.items()}
    for ours, theirs in [
        (tables.LSF_STAGE1, real["lsf_stage1"]),
        (tables.LSF_STAGE2, real["lsf_stage2"]),
        (tables.LSF_PREDICTORS[:2], real["lsf_predictor"]),
        (tables.LSF_RESIDUAL_SHARES[:2], real["lsf_predictor_rest"]),
        (tables.PITCH_GAINS, np.add.outer(real["pitch_gain_a"], real["pitch_gain_b"]).ravel()),
        (tables.CORRECTIONS, np.add.outer(real["code_gain_a"], real["code_gain_b"]).ravel()),
        (tables.ENERGY_PREDICTOR, real["energy_predictor"]),
    ]:
        np.testing.assert_array_equal(ours, theirs)


def test_values_checked_against_the_itu_decoder(prompt):
    parameters = g729.decode(prompt)
    assert g729.raw_fields(prompt, gains=True)[0].tolist() == [1, 120, 30, 10, 5, 0, 14, 5, 6, 5, 6]
    first = [0.3786, 0.6270, 0.8307, 1.0949, 1.4272, 1.7257, 2.0067, 2.2347, 2.5253, 2.8762]
    later = [0.1425, 0.2388, 0.5015, 0.9343, 1.3481, 1.5343, 1.9041, 2.3267, 2.6245, 2.8786]
    np.testing.assert_allclose(parameters.lsf[[0, 100]], [first, later], atol=1e-4)
    np.testing.assert_allclose(parameters.delay[100], [61 + 1 / 3, 62 + 1 / 3], atol=1e-4)
    np.testing.assert_allclose(parameters.pitch_gain[100], [0.2390, 0.4706], atol=1e-4)
    np.testing.assert_allclose(parameters.code_gain[100], [118.8, 60.0], atol=0.06)
    lpc = g729.lpc(g729.first_subframe_lsf(parameters.lsf))
    np.testing.assert_allclose(lpc[100, :3], [-0.9647, -0.3614, 0.3756], atol=1e-4)
    np.testing.assert_allclose(g729.lpcc(lpc)[100, :3], [0.9647, 0.8268, 0.2723], atol=1e-4)


def bcg729_lsf(bitstream):
    """The library has no call for them, but a channel's state opens with the last frame's cosines in Q15."""
    library = ctypes.CDLL(ctypes.util.find_library("bcg729") or missing("libbcg729"))
    library.initBcg729DecoderChannel.restype = ctypes.c_void_p
    channel = ctypes.c_void_p(library.initBcg729DecoderChannel())
    samples, states = ctypes.create_string_buffer(160), []
    for frame, kind in zip(bitstream.frames, bitstream.kinds.tolist(), strict=True):
        payload = frame.tobytes()[: {SPEECH: 10, SID: 2}.get(kind, 0)]
        is_pause = kind in (SID, UNTRANSMITTED)
        library.bcg729Decoder(channel, payload or None, len(payload), not payload, is_pause, 0, samples)
        states.append(np.frombuffer(ctypes.string_at(channel, 20), np.int16))
    library.closeBcg729DecoderChannel(channel)
    return np.arccos(np.array(states) / 32768)


def test_lsf_match_a_fixed_point_decoder_through_losses_and_pauses(prompt):
    bitstream = with_gaps(prompt, seed=0)
    np.testing.assert_allclose(g729.decode(bitstream).lsf, bcg729_lsf(bitstream), atol=0.004)


def test_level_and_envelope_track_the_decoded_spectrum(prompt):
    parameters = g729.decode(prompt)
    polynomials = np.c_[np.ones(len(parameters.lsf)), g729.lpc(parameters.lsf)]
    spectra = np.mean(10 ** (parameters.level / 10), axis=1)[:, None] / abs(np.fft.rfft(polynomials, 64)) ** 2
    estimated = spectra.reshape(-1, 4, 33).mean(axis=1)[:, 2:28]
    stretches = np.concatenate(list(synthesize(prompt))).reshape(-1, 320)
    measured = welch(stretches, nperseg=64, detrend=False)[1][:, 2:28] / 2
    audible = stretches.std(axis=1) > 0.003
    estimated, measured = estimated[audible], measured[audible]
    power_errors_db = 10 * np.log10(estimated.sum(axis=1) / measured.sum(axis=1))
    assert abs(power_errors_db.mean()) < 2
    assert power_errors_db.std() < 2.5
    assert np.corrcoef(np.log(estimated).ravel(), np.log(measured).ravel())[0, 1] > 0.95


def test_fields_are_unpacked_and_packed():
    fields = random_fields(200)
    bitstream = stream_of(fields)
    np.testing.assert_array_equal(pack(fields), bitstream.frames)
    eleven = fields[:, [0, 1, 2, 3, 4, 5, 10, 8, 9, 13, 14]]
    np.testing.assert_array_equal(g729.raw_fields(bitstream, gains=True), eleven)
    scaled = g729.raw_fields(bitstream, scaled=True)
    np.testing.assert_allclose(scaled, eleven[:, :7] / [1, 127, 31, 31, 255, 1, 31], rtol=1e-6)
    assert not g729.raw_fields(stream_of(fields[:1], [SID])).any()


@pytest.mark.parametrize(
    ("p1", "p2", "thirds"),
    [(0, 0, [58, 58]), (196, 17, [254, 255]), (197, 2, [255, 240]), (255, 31, [429, 431])],
)
def test_delays_at_the_edges_of_their_ranges(p1, p2, thirds):
    fields = random_fields(1)
    fields[0, [4, 5, 10]] = p1, 1 - (p1 >> 2).bit_count() % 2, p2
    np.testing.assert_allclose(3 * g729.decode(stream_of(fields)).delay[0], thirds, rtol=1e-6)


def test_code_gain_allows_for_the_sharpened_pulses():
    fields = random_fields(1)
    # A delay of 20 repeats the pulses at 0, 1, 2 and 3 once, at 0.2 of their height; one of 60 does not.
    fields[0, 4:7] = 2, 1, 0
    short = g729.decode(stream_of(fields)).code_gain[0, 0]
    fields[0, 4:7] = 122, 1, 0
    assert g729.decode(stream_of(fields)).code_gain[0, 0] / short == pytest.approx(np.sqrt(1.04))


def test_a_parity_error_takes_the_last_delay():
    fields = random_fields(8)
    fields[6, 5] ^= 1
    parameters = g729.decode(stream_of(fields))
    assert parameters.delay[6, 0] == np.rint(parameters.delay[5, 1])
    assert parameters.good[5:].tolist() == [True, False, True]


def test_losses_fade_and_pauses_are_silent():
    kinds = [SPEECH] * 6 + [ERASED] + [SPEECH] * 6 + [SID, UNTRANSMITTED, SPEECH, SID, ERASED, SPEECH]
    parameters = g729.decode(stream_of(random_fields(len(kinds)), kinds))
    assert np.flatnonzero(parameters.good).tolist() == [5, 12, 15]
    np.testing.assert_array_equal(parameters.lsf[6], parameters.lsf[5])
    np.testing.assert_array_equal(parameters.delay[6], np.rint(parameters.delay[5, 1]) + np.arange(2))
    np.testing.assert_allclose(parameters.pitch_gain[6] / parameters.pitch_gain[5, 1], [0.9, 0.81], rtol=1e-5)
    np.testing.assert_allclose(parameters.code_gain[6] / parameters.code_gain[5, 1], [0.98, 0.9604], rtol=1e-5)
    np.testing.assert_allclose(parameters.level[[13, 14, 16, 17]], g729.SILENCE_DB, rtol=1e-6)
    np.testing.assert_array_equal(parameters.lsf[17], parameters.lsf[16])


@pytest.mark.parametrize("seed", range(4))
def test_any_bits_give_sound_values_and_pieces_equal_the_whole(seed):
    rng = np.random.default_rng(seed)
    frames = rng.integers(0, 256, (3000, 10), np.uint8)
    kinds = rng.choice(4, 3000, p=[0.7, 0.05, 0.05, 0.2]).astype(np.uint8)
    whole = g729.decode(Bitstream(frames, kinds))
    assert (np.diff(whole.lsf, prepend=0, append=np.pi) > 0).all()
    assert ((whole.delay >= 19) & (whole.delay <= 144)).all()
    assert ((whole.level > g729.SILENCE_DB - 0.01) & (whole.level <= 0)).all()

    decoder, cuts = g729.Decoder(), [0, 0, *np.sort(rng.integers(0, 3000, 500)), 3000]
    pieces = [decoder.decode(Bitstream(frames[a:b], kinds[a:b])) for a, b in pairwise(cuts)]
    for name, values in asdict(whole).items():
        assert values.dtype == (bool if name == "good" else np.float32)
        assert np.isfinite(values).all()
        np.testing.assert_array_equal(np.concatenate([getattr(piece, name) for piece in pieces]), values)


def test_lpc_and_lpcc_describe_the_filter_of_the_lsf():
    lsf = g729.decode(stream_of(random_fields(20))).lsf
    lpc = g729.lpc(lsf)
    for row, a, cepstra in zip(lsf, lpc, g729.lpcc(lpc, 16), strict=True):
        polynomial = np.r_[1, a, 0]
        roots = np.r_[np.roots(polynomial + polynomial[::-1]), np.roots(polynomial - polynomial[::-1])]
        np.testing.assert_allclose(np.sort(np.angle(roots[roots.imag > 1e-3])), row, atol=1e-4)
        by_fourier = np.fft.irfft(-2 * np.log(abs(np.fft.rfft(polynomial, 16384))))
        np.testing.assert_allclose(cepstra, by_fourier[1:17], atol=1e-4)


def test_first_subframes_continue_across_pieces():
    lsf = g729.decode(stream_of(random_fields(20))).lsf
    np.testing.assert_array_equal(g729.first_subframe_lsf(lsf[7:], lsf[6]), g729.first_subframe_lsf(lsf)[7:])
