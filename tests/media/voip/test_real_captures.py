import csv
import io
from collections import defaultdict

import numpy as np
import pytest

from tests.media.voip.helpers import drain, recordings, streams, tshark
from whosevoice.media import voip
from whosevoice.media.recording import FrameKind

CODECS = {"g711A": "PCMA", "g711U": "PCMU", "g722": "G722", "g729": "G729", "opus": "opus"}


def rows(path, delimiter):
    return list(csv.DictReader(io.StringIO(path.read_text()), delimiter=delimiter))


def test_public_captures_agree_with_tsharks_table(data):
    expected = rows(data / "captures/public/streams.tsv", "\t")
    paths = (data / "captures/public").glob("*cap*")
    found = {(path.name, stream.ssrc): stream for path in paths for stream in streams(path.read_bytes())}
    assert set(found) == {(row["file"], int(row["ssrc"], 16)) for row in expected}
    for row in expected:
        stream = found[row["file"], int(row["ssrc"], 16)]
        assert stream.source == f"{row['src']}:{row['sport']}"
        assert stream.destination == f"{row['dst']}:{row['dport']}"
        assert stream.seconds == pytest.approx(float(row["seconds"]), abs=0.006)
        # tshark counts duplicates as received, which lowers its loss by as much.
        assert stream.packets + stream.lost == int(row["packets"]) + int(row["lost"])
        if int(row["lost"]) >= 0:
            assert stream.lost == int(row["lost"])
        codec = CODECS.get(row["payload"].split(",")[0])
        assert (stream.codec == codec and not stream.unusable) if codec else stream.unusable


def test_duplicates_do_not_hide_loss(data):
    path = data / "captures/public/sample1_ipv4_amr-nb.pcap"
    numbers = defaultdict(set)
    for ssrc, number in tshark(path, "rtp.ssrc", "rtp.seq"):
        if ssrc:
            numbers[int(ssrc, 16)].add(int(number))
    found = recordings(path.read_bytes(), {113: "AMR", 118: "AMR"})
    assert {r.stream.ssrc: (r.stream.packets, r.stream.lost) for r in found} == {
        ssrc: (len(seen), max(seen) - min(seen) + 1 - len(seen)) for ssrc, seen in numbers.items()
    }
    for recording in found:
        assert len(recording.samples(8000)) / 8000 == pytest.approx(recording.stream.seconds, abs=0.2)


def test_calls_are_named_as_tshark_names_them(data):
    path = data / "captures/public/sip-rtp-g711.pcap"
    fields = tshark(path, "sip.Method", "sip.Call-ID", "sip.from.addr", "sip.to.addr")
    invites = [tuple(names) for method, *names in fields if method == "INVITE"]
    assert [(stream.call_id, stream.from_, stream.to) for stream in streams(path.read_bytes())] == invites


def test_six_calls_have_their_true_counts(data):
    found = {r.stream.ssrc: r for r in recordings((data / "captures/six-calls.pcap").read_bytes())}
    expected = rows(data / "captures/six-calls.csv", ",")
    assert len(found) == len(expected)
    for row in expected:
        recording, lost = found[int(row["ssrc"])], int(row["lost"])
        assert (recording.stream.packets, recording.stream.lost) == (int(row["packets"]), lost)
        assert np.count_nonzero(recording.bitstream.kinds == FrameKind.ERASED) == 2 * lost
        assert (FrameKind.SID in recording.bitstream.kinds) == (row["condition"] == "annex-b")


def test_following_a_capture_gives_what_reading_it_does(data):
    for path in (data / "captures").rglob("*.*cap*"):
        if path.name == "DTMFsipinfo.pcap":  # which has no RTP
            continue
        whole = {recording.stream: recording for recording in recordings(path.read_bytes())}
        followed = drain(voip.follow_capture(io.BytesIO(path.read_bytes()), "-"))
        assert {live.stream for live in followed} == set(whole)
        for live, pieces in followed.items():
            recording = whole[live.stream]
            if recording.bitstream:
                frames = np.concatenate([piece.bitstream.frames for piece in pieces])
                np.testing.assert_array_equal(frames, recording.bitstream.frames)
            else:
                samples = np.concatenate([[], *(piece.samples(recording.rate) for piece in pieces)])
                np.testing.assert_array_equal(samples, recording.samples(recording.rate))
