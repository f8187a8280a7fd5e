import subprocess
from collections import deque
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy.signal import correlate

import whosevoice
from tests.sounds import samples_of
from whosevoice import FileError
from whosevoice.media import sources

FILM = ("-f", "lavfi", "-i", "color=size=32x32:rate=25:duration=18")
GAP = ("-af", "asetpts='PTS+gte(T,2)*15/TB'")
CODECS = {
    "mp4": "aac",
    "mkv": "libmp3lame",
    "webm": "libopus",
    "ts": "aac",
    "mpg": "mp2",
    "flv": "aac",
    "wmv": "wmav2",
    "ogv": "libvorbis",
    "ogg": "libopus",
}


def time_of(clip, samples):
    """Where `clip` is heard, in seconds."""
    sums = np.cumsum(np.r_[0, samples.astype(float) ** 2])
    energies = (sums[len(clip) :] - sums[: -len(clip)] + 1e-3) * (clip @ clip)
    at = (correlations := correlate(samples, clip, "valid") / np.sqrt(energies)).argmax()
    assert correlations[at] > 0.7
    return at / 16000


def times(speech, samples):
    """Those of the speech at 0.3 s and at 3 s."""
    return [time_of(speech[start : start + 8000], samples) for start in (4800, 48000)]


def as_played(path):
    """FFmpeg's own command, told to follow the timestamps."""
    follow = "aresample=16000:async=1:min_hard_comp=0.01:first_pts=0"
    command = ["ffmpeg", "-v", "error", "-dts_delta_threshold", "999", "-i", path, "-af", follow, "-f", "f32le", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.float32)


def stamped(path, speech, shifts):
    """Matroska with 20 ms of exact samples in each packet, stamped `shifts` milliseconds late."""
    with av.open(path, "w") as container:
        stream = container.add_stream("pcm_f32le", 16000, layout="mono")
        for index, samples in enumerate(speech.reshape(-1, 320)):
            packet = av.Packet(samples.tobytes())
            packet.stream, packet.time_base = stream, Fraction(1, 1000)
            packet.pts, packet.dts = 20 * index + int(shifts[index]), index - 1000
            container.mux(packet)
    return path


@pytest.mark.parametrize("suffix", CODECS)
def test_sound_that_starts_late_in_a_film(ffmpeg, wav, speech, tmp_path, suffix):
    ffmpeg(*FILM, "-itsoffset", 12, "-i", wav, "-c:a", CODECS[suffix], "-ar", 48000, path := tmp_path / f"a.{suffix}")
    assert times(speech, samples_of(path)) == pytest.approx([12.3, 15], abs=0.06)


@pytest.mark.parametrize("suffix", CODECS)
def test_a_gap_is_where_ffmpeg_plays_it(ffmpeg, wav, speech, tmp_path, suffix):
    ffmpeg("-i", wav, *GAP, "-c:a", CODECS[suffix], path := tmp_path / f"a.{suffix}")
    ours = times(speech, samples_of(path))
    assert ours == pytest.approx([0.3, 18], abs=0.07)  # some containers do not declare the encoder's delay
    assert ours == pytest.approx(times(speech, as_played(path)), abs=0.03)


@pytest.mark.parametrize("name", ["a.m4a", "a.mp3", "a.opus", "a.ogg", "a.webm"])
def test_an_encoders_declared_delay_is_left_out(ffmpeg, wav, speech, tmp_path, name):
    ffmpeg("-i", wav, "-ar", 48000, tmp_path / name)  # at other rates, FFmpeg 5 declares a wrong one for WebM
    assert times(speech, samples_of(tmp_path / name)) == pytest.approx([0.3, 3], abs=0.002)


def test_an_edit_list_hides_what_was_cut(ffmpeg, wav, speech, tmp_path):
    ffmpeg("-i", wav, tmp_path / "whole.m4a")
    ffmpeg("-ss", 1.1, "-i", tmp_path / "whole.m4a", "-c", "copy", tmp_path / "cut.m4a")
    assert time_of(speech[48000:56000], samples_of(tmp_path / "cut.m4a")) == pytest.approx(1.9, abs=0.002)


@pytest.mark.parametrize("name", ["a.ts", "a.mka", "a.opus", "a.ogg", "a.oga"])
def test_a_recording_of_a_broadcast_starts_at_zero(ffmpeg, wav, speech, tmp_path, name):
    ffmpeg("-i", wav, "-output_ts_offset", 50_000, tmp_path / name)
    assert times(speech, samples_of(tmp_path / name)) == pytest.approx([0.3, 3], abs=0.07)


@pytest.mark.parametrize(("offset", "is_closed"), [(0, True), (600, False), (50_000, True)])
def test_time_goes_on_where_a_transport_streams_clock_changes(ffmpeg, wav, speech, tmp_path, offset, is_closed):
    ffmpeg("-i", wav, "-output_ts_offset", 100, tmp_path / "first.ts")
    ffmpeg("-i", wav, *GAP, "-output_ts_offset", offset, tmp_path / "second.ts")
    samples = samples_of((tmp_path / "first.ts").read_bytes() + (tmp_path / "second.ts").read_bytes())
    assert len(samples) / 16000 == pytest.approx(23 if is_closed else 519, abs=0.2)
    assert times(speech, samples[-19 * 16000 :]) == pytest.approx([0.3, 18], abs=0.1)


@pytest.mark.parametrize("second", ["-c:a libopus", "-c:a libvorbis -ar 44100 -ac 2", "-c:a flac -ar 22050"])
def test_every_link_of_a_chained_ogg_is_read(ffmpeg, wav, speech, tmp_path, second, caplog):
    ffmpeg("-i", wav, "-c:a", "libopus", tmp_path / "first.ogg")
    ffmpeg("-i", wav, *second.split(), tmp_path / "second.ogg")
    first, second = ((tmp_path / name).read_bytes() for name in ("first.ogg", "second.ogg"))
    samples = samples_of(first + second + first + second[:50])
    assert len(samples) / 16000 == pytest.approx(12, abs=0.02)
    for link in np.array_split(samples, 3):
        assert times(speech, link) == pytest.approx([0.3, 3], abs=0.02)
    assert "1 of the 4 files joined in it cannot be decoded" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_jitter_stalls_and_stray_timestamps_change_no_sample(speech, tmp_path, seed):
    rng = np.random.default_rng(seed)
    shifts = rng.integers(0, 60, 200)
    shifts[0], shifts[30:60] = 0, np.linspace(600, 20, 30)  # packets that were held up arrive at once
    shifts[rng.integers(70, 90)], shifts[rng.integers(100, 120)] = 20_000, -1900
    np.testing.assert_array_equal(samples_of(stamped(tmp_path / "a.mka", speech, shifts)), speech)

    shifts[130:] += 5000
    samples = samples_of(stamped(tmp_path / "b.mka", speech, shifts))
    np.testing.assert_array_equal(samples[samples != 0], speech[speech != 0])
    np.testing.assert_array_equal(samples[-70 * 320 :], speech[-70 * 320 :])
    assert len(samples) / 16000 == pytest.approx(9, abs=0.01)


def test_short_gaps_add_up(speech, tmp_path):
    samples = samples_of(stamped(tmp_path / "a.mka", speech, 20 * (np.arange(200) // 10).clip(0, 10)))
    assert time_of(speech[48000:56000], samples) == pytest.approx(3.2, abs=0.021)


def test_gaps_are_filled_up_to_the_limit_and_refused_past_it(speech, tmp_path):
    halves = np.arange(200) // 100
    (recording,) = sources.load(stamped(tmp_path / "long.mka", speech, 3_600_000 * halves))
    assert sum(map(len, recording.read())) == 3604 * 16000
    with pytest.raises(FileError, match=r"endless.mka: its timestamps skip 1,000.0 hours or more, and only 4 are"):
        samples_of(stamped(tmp_path / "endless.mka", speech, 3_600_000_000 * halves))


def test_the_limit_on_gaps_holds_for_all_links_and_tracks_together(ffmpeg, wav, tmp_path):
    long_gap = ("-filter:a:0", "asetpts='PTS+gte(T,2)*9000/TB'")
    ffmpeg("-i", wav, *long_gap, "-ar", 8000, tmp_path / "link.ogg")
    with pytest.raises(FileError, match=r"skip 5\.0 hours"):
        deque(sources.load(2 * (tmp_path / "link.ogg").read_bytes())[0].read(), 0)
    wide = ("-f", "lavfi", "-t", 1, "-i", "anullsrc=r=192000:cl=7.1")
    ffmpeg("-i", wav, *wide, "-map", 0, "-map", 1, *long_gap, "-c:a", "flac", tmp_path / "wide.mka")
    with pytest.raises(FileError, match=r"track 1 of 2: its timestamps skip 2\.5 hours or more, and only 0\.89"):
        sources.load(tmp_path / "wide.mka")


def test_a_span_of_a_film_names_who_talks_then(data, campplus, tmp_path):
    film = data / "faults" / "late-audio.mp4"
    with whosevoice.open(tmp_path / "voices.db") as voices:
        voices.enroll("first", film, span=(10, 16))
        voices.enroll("second", film, span=(28, 34))
        first, second = voices.identify(film)
        (within,) = voices.identify(film, span=(16, 21))
    assert [each.speaker for each in (first, within, second)] == ["first", "first", "second"]
    assert (first.start, first.end, second.start) == pytest.approx((10, 22, 22), abs=0.8)
