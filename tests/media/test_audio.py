import csv
import os
import socket
import tracemalloc

import numpy as np
import pytest
import soundfile

from tests.sounds import MESSAGE_A, MESSAGE_B, correlation, samples_of
from whosevoice import FileError
from whosevoice.media import sources
from whosevoice.media.excerpts import excerpt
from whosevoice.media.recording import from_samples, regroup


def test_every_format_sample_agrees_with_libsndfile_or_its_index(data):
    with (data / "formats" / "index.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 44
    for row in rows:
        path = data / "formats" / row["file"]
        recording = sources.load(path, channel=0)[0]
        ours = recording.samples(recording.rate)
        if row["soundfile"] == "FAIL":
            expected = 35200 if row["pyav"].startswith("FAIL") else int(row["pyav"].split()[-1])
            # FFmpeg 9 ends AAC where the edit list does, and earlier releases with the frame.
            assert len(ours) == expected or (path.suffix == ".m4a" and 0 < expected - len(ours) < 1024), path
            continue
        theirs, rate = soundfile.read(path, dtype="float32", always_2d=True)
        if row["soundfile"].split()[0] in ("OPUS", "VORBIS", "MPEG_LAYER_III"):
            assert correlation(recording.samples(rate), theirs[:, 0]) > 0.95, path
        else:
            assert recording.rate == rate
            np.testing.assert_allclose(ours[: len(theirs)], theirs[: len(ours), 0], atol=0.005, err_msg=str(path))
            assert abs(len(ours) - len(theirs)) <= 505, path  # a last ADPCM block may be padded


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.flac", "-ar 96000"),
        ("a.mp3", "-ar 22050"),
        ("a.m4a", "-ar 44100"),
        ("a.wma", "-ar 44100"),
        ("a.aiff", ""),
        ("a.caf", ""),
        ("a.w64", ""),
        ("a.webm", ""),
        ("a.wav", "-ar 11025 -c:a pcm_u8"),
        ("a.mp4", "-f lavfi -i color=size=16x16:duration=4"),
        ("a.alaw", "-ar 8000 -f alaw"),
        ("a.ULAW", "-ar 8000 -f mulaw"),
        ("a.sln", "-ar 8000 -f s16le"),
        ("a.sln16", "-f s16le"),
        ("a.gsm", "-ar 8000 -f gsm"),
        ("a.g722", "-f g722"),
        ("really-mp3.WAV", "-f mp3"),
        ("really-wav.alaw", "-f wav"),
        ("really-flac.g729", "-f flac"),
        ("no-extension", "-f ogg"),
    ],
)
def test_files_as_other_programs_save_them(ffmpeg, wav, tmp_path, name, options):
    ffmpeg("-i", wav, *options.split(), tmp_path / name)
    assert correlation(samples_of(tmp_path / name, 8000), samples_of(wav, 8000)) > 0.9


@pytest.mark.parametrize(("name", "options"), [("a.wav", "-c:a pcm_alaw"), ("a.mka", ""), ("a.ogg", ""), ("a.m4a", "")])
def test_tags_that_are_not_utf_8_do_no_harm(ffmpeg, wav, tmp_path, name, options):
    tag = os.fsdecode(b"title=caf\xe9")
    ffmpeg("-i", wav, "-ar", 22050, "-metadata", tag, "-metadata:s:a", tag, *options.split(), tmp_path / name)
    assert b"caf\xe9" in (tmp_path / name).read_bytes()
    assert correlation(samples_of(tmp_path / name), samples_of(wav)) > 0.9


@pytest.mark.parametrize("n_channels", [1, 2])
def test_a_wav_gives_the_same_samples_whatever_follows_them_or_its_header_claims(tmp_path, n_channels):
    samples = np.random.default_rng(0).integers(-32768, 32768, (70_000, n_channels), np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 8000)
    plain = (tmp_path / "a.wav").read_bytes()
    tagged = plain[:4] + (len(plain) + 4).to_bytes(4, "little") + plain[8:] + b"LIST\4\0\0\0INFO"
    unfinished = [plain[:40] + size + plain[44:] for size in (bytes(4), b"\xff" * 4)]
    for content in (plain, tagged, *unfinished):
        found = sources.load(content, channel=n_channels - 1)[0].samples(8000)
        np.testing.assert_array_equal(found, samples[:, -1] / 32768)


def test_joined_mp3_files_of_two_rates_keep_their_pitch(ffmpeg, wav, tmp_path, speech):
    for rate in (16000, 44100):
        ffmpeg("-i", wav, "-ar", rate, "-f", "mp2", "-c:a", "libmp3lame", tmp_path / f"{rate}")
    joined = (tmp_path / "16000").read_bytes() + (tmp_path / "44100").read_bytes()
    samples = samples_of(joined)
    assert len(samples) == pytest.approx(2 * len(speech), rel=0.05)
    assert correlation(samples[-len(speech) :], speech) > 0.9


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear Sir, this is no recording.\n" * 50, "known format"),
        (b"RIFF\x24\0\0\0WAVEfmt ", "known format"),
        (b"RIFX\0\0\0\x24WAVEfmt ", "cannot be decoded"),
    ],
)
def test_bad_files_are_refused_with_name_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(FileError, match=f"bad.wav: .*{cause}"):
        samples_of(tmp_path / "bad.wav")


def test_missing_files_silent_films_and_nan_are_refused(ffmpeg, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=size=16x16:duration=1", tmp_path / "film.mp4")
    soundfile.write(tmp_path / "nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    for name, cause in (("none.wav", "no such file"), ("film.mp4", "no sound track"), ("nan.wav", "not numbers")):
        with pytest.raises(FileError, match=cause):
            samples_of(tmp_path / name)


def test_a_media_file_opens_no_other_file_or_address(wav, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.wav"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in {
            "local.m3u8": playlist.format(wav.name),
            "remote.m3u8": playlist.format(url),
            "script.wav": f"ffconcat version 1.0\nfile {wav.name}\n",
        }.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(FileError, match="known format"):
                samples_of(name)
        for name in (url, f"concat:{wav.name}"):
            with pytest.raises(FileError, match="no such file"):
                samples_of(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_damaged_copies_decode_or_are_refused(wav):
    rng = np.random.default_rng(0)
    outcomes = set()
    for content in (wav.read_bytes()[:4000], MESSAGE_A.read_bytes()[:6000]):
        for _ in range(60):
            damaged = np.frombuffer(content, np.uint8)[: rng.integers(20, len(content))].copy()
            damaged[rng.integers(min(len(damaged), 60), size=2)] = rng.integers(256, size=2)
            try:
                outcomes.add(bool(np.isfinite(samples_of(damaged.tobytes())).all()))
            except FileError:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_only_distinct_channels_are_sources(speech):
    other = samples_of(MESSAGE_B)[: len(speech)]
    hiss = np.random.default_rng(0).normal(0, 1e-5, len(speech))

    def channels(*columns):
        return [each.channel for each in sources.load((np.stack(columns, axis=1), 16000))]

    assert channels(speech, other) == [0, 1]
    assert channels(speech, speech) == channels(speech, -speech) == [0]
    assert channels(0.3 * speech, speech) == channels(hiss, speech) == [1]
    assert channels(speech, np.roll(speech, 37)) == [0]
    assert channels(speech, 0 * speech, other, other) == [0, 2]
    assert channels(0 * speech, 0 * speech) == [0]
    with pytest.raises(FileError, match="no channel 2"):
        sources.load((np.stack([speech, other]), 16000), channel=2)


def test_integer_samples_are_scaled_by_their_type(speech):
    np.testing.assert_allclose(samples_of(((speech * 32768).astype(np.int16), 16000)), speech, atol=1e-4)
    np.testing.assert_allclose(samples_of(((speech * 128 + 128).astype(np.uint8), 16000)), speech, atol=1e-2)


def test_a_long_file_is_read_in_little_memory(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 8000, 1, "ULAW") as file:
        for _ in range(120):
            file.write(np.zeros(60 * 8000, np.int16))
    tracemalloc.start()
    n_samples = sum(map(len, sources.load(tmp_path / "long.wav")[0].read()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_samples == 2 * 3600 * 8000
    assert peak < 4 * n_samples / 4


def test_excerpts_and_regrouping_lose_no_sample():
    rng = np.random.default_rng(0)
    ramp = np.arange(250_000, dtype=np.float32)
    for _ in range(20):
        bounds = np.sort(rng.integers(0, 270_000, 6)).reshape(3, 2)
        part = excerpt(from_samples(ramp, 8000), [tuple(pair / 8000) for pair in bounds])
        np.testing.assert_array_equal(part.samples(8000), np.concatenate([ramp[a:b] for a, b in bounds]))
        size = rng.integers(1000, 90_000)
        groups = list(regroup(np.split(ramp, bounds.ravel()), size))
        assert {len(group) for group in groups[:-1]} == {size}
        np.testing.assert_array_equal(np.concatenate(groups), ramp)
