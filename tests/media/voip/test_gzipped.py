import gzip
import io
import os
import threading
import zlib
from queue import Queue

import numpy as np
import pytest

from tests.media.voip.build import START, bye, call, pcap, pcapng, send
from tests.media.voip.helpers import counts, levels, mu_law, recordings, streams
from whosevoice.errors import FileError
from whosevoice.media import voip
from whosevoice.media.voip import capture, gzipped

SENT = call() + send(levels(3000), 0)


@pytest.mark.parametrize("container", [pcap, pcapng])
@pytest.mark.parametrize("read_bytes", [1, 777, 1 << 23])
def test_members_of_any_size_give_the_plain_capture(container, read_bytes, monkeypatch, caplog):
    plain, expected = container(SENT), streams(SENT)
    monkeypatch.setattr(capture, "_READ_BYTES", read_bytes)
    with gzip.GzipFile("a long name.pcap", "wb", fileobj=(first := io.BytesIO())) as binary:
        binary.write(plain[:10])
    packed = first.getvalue() + gzip.compress(b"") + gzip.compress(plain[10:5000]) + gzip.compress(plain[5000:])
    (recording,) = recordings(packed + bytes(100))
    assert ([recording.stream], caplog.text) == (expected, "")
    np.testing.assert_array_equal(recording.samples(8000), mu_law(levels(3000)))


def test_a_faulty_gzip_yields_what_it_holds(caplog):
    packed = gzip.compress(pcap(SENT))
    ((n_packets, _),) = counts(packed[: len(packed) // 2])
    assert 1400 < n_packets < 1600
    assert "test.pcap: its gzip compression is cut short" in caplog.text
    assert counts(packed[:-8] + bytes(8)) == [(3000, 0)]
    assert "test.pcap: its gzip compression is damaged" in caplog.text


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        (gzip.compress(b"RIFF" + bytes(100)), "it is gzipped, and holds no pcap"),
        (gzip.compress(b""), "it is gzipped, and holds no pcap"),
        (gzip.compress(gzip.compress(pcap(SENT))), "it is gzipped, and holds no pcap"),
        (gzip.compress(pcap(SENT))[:11], "its gzip compression is cut short"),
        (gzip.compress(b"")[:10] + b"\xff" * 50, "its gzip compression is damaged"),
    ],
    ids=range(5),
)
def test_other_gzips_name_the_file_and_the_cause(packed, cause):
    with pytest.raises(FileError, match=f"test.pcap: {cause}"):
        streams(packed)


def test_only_a_bomb_is_past_the_limit(monkeypatch):
    record = pcap([(START, bytes(60_000))])[24:]
    with pytest.raises(FileError, match="expands to more than 100 times its size"):
        streams(gzip.compress(pcap([])) + gzip.compress(record * 100) * 10_000)
    monkeypatch.setattr(gzipped, "FREE_BYTES", 0)
    assert counts(gzip.compress(pcap(send([b"\xff" * 160] * 20_000, 0)))) == [(20_000, 0)]


def test_a_gzipped_pipe_is_answered_without_waiting_for_more():
    (read_end, write_end), ended, packer = os.pipe(), Queue(), zlib.compressobj(wbits=31)

    def follow():
        with os.fdopen(read_end, "rb") as pipe:
            for receiver in voip.follow_capture(pipe, "-"):
                [ended.put(live.stream) for live in receiver.streams() if live.ended]

    (thread := threading.Thread(target=follow)).start()
    with os.fdopen(write_end, "wb", buffering=0) as pipe:
        pipe.write(packer.compress(pcap([*SENT[:22], bye(START + 1)])) + packer.flush(zlib.Z_SYNC_FLUSH))
        assert ended.get(timeout=60).packets == 20
        pipe.write(packer.flush())
    thread.join()
