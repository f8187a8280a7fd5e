import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from operator import call
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import whosevoice
from whosevoice import FileError
from whosevoice.api import batches
from whosevoice.archive import parcels
from whosevoice.archive.helpers import Helper
from whosevoice.parallel import as_finished, one_thread_each, share


@pytest.fixture
def helped(monkeypatch):
    monkeypatch.setattr(batches, "FILES_FOR_A_HELPER", 1)


def test_a_helper_gives_the_results_of_a_thread(voices, fill, stereo, heard, request):
    files = [stereo, stereo.read_bytes(), fill(4), "gone.wav"]
    on_threads, n_files = list(voices.identify_each(files)), len(heard)
    request.getfixturevalue("helped")
    heard.clear()
    assert list(voices.identify_each(files)) == on_threads
    assert 0 < len(heard) < n_files


def test_a_helper_reads_the_transcripts(fill, tmp_path, helped, heard):
    folder = fill(2)
    for number, words in enumerate(("you know I mean well ", "so the thing is that ")):
        Path(f"calls/00{number}.txt").write_text(words * 60)
    with whosevoice.open(tmp_path / "words.db", "idiolect", jobs=2) as voices:
        voices.enroll("A", "calls/000.wav")
        together = voices.identify(folder)
        assert len(heard) == 1
        assert together == voices.identify("calls/000.wav") + voices.identify("calls/001.wav")


def test_a_helper_names_a_bad_file_as_it_was_given(voices, fill, helped, heard):
    files = [f"{fill(0)}/a.wav", "calls/b.wav"]
    for file in files:
        Path(file).write_text("not sound")
    assert ([each.file for each in voices.identify_each(files)], len(heard)) == (files, 1)


def test_a_batch_goes_on_where_no_helper_can_start(voices, fill, helped, monkeypatch, heard):
    monkeypatch.setattr(sys, "executable", "")
    assert len(voices.identify(fill(4))) == len(heard) == 4


def test_a_helper_passes_on_notices_and_errors_and_is_replaced_if_it_dies(caplog):
    class Named(partial):
        file = "call.wav"

        def __reduce__(self):
            return partial, (self.func, *self.args)

    with closing(Helper(parcels.pack(call), set())) as helper:
        for _ in range(2):
            helper.ask(partial(logging.getLogger("whosevoice").warning, "100% odd"))
        assert caplog.messages == ["100% odd"]
        with pytest.raises(ValueError, match="many"):
            helper.ask(partial(int, "many"))
        with pytest.raises(FileError, match=r"call\.wav: .* died"):
            helper.ask(Named(os._exit, 1))
        assert helper.ask(partial(int, "3")) == 3


def test_one_long_item_holds_up_no_other():
    others_done, finished = threading.Event(), []
    with ThreadPoolExecutor(2) as pool:
        for group in as_finished(pool, lambda item: item or others_done.wait(30), range(50), 4):
            finished += [item for item, _ in group]
            if len(finished) == 49:
                others_done.set()
    assert finished == [*range(1, 50), 0]


def test_an_idle_thread_takes_a_share_and_busy_ones_need_none():
    meeting = threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.submit(share, pool, lambda _: meeting.wait(), "ab").result()) == [0, 1]
        assert list(pool.map(partial(share, pool, abs), [[-1, -2, -3]] * 8)) == [[1, 2, 3]] * 8


def test_overlapping_callers_leave_the_users_threads_as_they_were():
    def limited():
        with one_thread_each():
            yield

    def n_threads():
        return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    with threadpool_limits(2):
        first, second = limited(), limited()
        next(first), next(second), first.close()
        assert n_threads() == 1
        second.close()
        assert n_threads() == 2
