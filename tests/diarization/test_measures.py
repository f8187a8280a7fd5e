import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_uem
from pyannote.metrics.diarization import DiarizationErrorRate

import whosevoice
from tests.sounds import json_lines, run
from whosevoice.diarization.measures import Errors, count_errors


def random_turns(rng):
    n_speakers = rng.integers(1, 5)
    edges = (np.sort(rng.uniform(0, 60, 2 * rng.integers(1, 8))) for _ in range(n_speakers))
    return {f"s{index}": each.reshape(-1, 2).tolist() for index, each in enumerate(edges)}


def annotation(turns):
    annotated = Annotation()
    for speaker, spans in turns.items():
        for span in spans:
            annotated[Segment(*span), speaker] = speaker
    return annotated


def write(path, turns, file="talk"):
    path.parent.mkdir(exist_ok=True)
    lines = (f"SPEAKER {file} 1 {start} {end - start} <NA> <NA> {who} <NA> <NA>\n" for who, start, end in turns)
    path.write_text("".join(lines))
    return path


@pytest.mark.parametrize(("collar", "skip_overlap"), [(0, False), (0.25, False), (0.25, True), (1, True)])
def test_agrees_with_pyannote(collar, skip_overlap):
    rng = np.random.default_rng(0)
    for _ in range(25):
        truth, found = random_turns(rng), random_turns(rng)
        expected = DiarizationErrorRate(2 * collar, skip_overlap)(
            annotation(truth), annotation(found), uem=Timeline([Segment(0, 60)]), detailed=True
        )
        ours = count_errors(truth, found, collar, skip_overlap)
        assert (ours.speech, ours.missed, ours.false_alarm, ours.confusion) == pytest.approx(
            [expected[part] for part in ("total", "missed detection", "false alarm", "confusion")], abs=1e-6
        )


def test_a_case_small_enough_to_check_by_hand():
    truth, found = {"a": [(0, 10)], "b": [(8, 14)]}, {"x": [(0, 11)], "y": [(11, 17)]}
    assert count_errors(truth, found, collar=0) == Errors(speech=16, missed=2, false_alarm=3, confusion=1)
    assert count_errors(truth, {}, collar=0) == Errors(speech=16, missed=16)
    assert count_errors({}, found, collar=0) == Errors(false_alarm=17)


def test_folders_pool_their_seconds_and_an_empty_file_is_silence(tmp_path):
    write(tmp_path / "key/long.rttm", [("a", 0, 30)], "long")
    write(tmp_path / "key/short.RTTM", [("a", 0, 10)], "short")
    write(tmp_path / "found/long.rttm", [("x", 0, 30)], "long")
    write(tmp_path / "found/short.rttm", [])
    [line] = json_lines(run("evaluate", tmp_path / "found", "--key", tmp_path / "key", "--collar", 0, "--json").stdout)
    assert (line["der"], line["missed"], line["files"], line["files_counted_right"]) == (0.25, 0.25, 2, 1)


def test_what_cannot_be_scored_is_refused(tmp_path):
    write(tmp_path / "key/a.rttm", [("a", 0, 30)], "a")
    write(tmp_path / "key/b.rttm", [("a", 0, 30)], "b")
    with pytest.raises(whosevoice.FileError, match="no turns for 1 of the key's recordings, such as b"):
        whosevoice.evaluate_turns(tmp_path / "key/a.rttm", tmp_path / "key")
    with pytest.raises(whosevoice.FileError, match="no speech to score"):
        whosevoice.evaluate_turns(tmp_path / "key/a.rttm", write(tmp_path / "a.rttm", []))
    with pytest.raises(whosevoice.Error, match="collar"):
        whosevoice.evaluate_turns(tmp_path / "key", tmp_path / "key", collar=-1)
    write(tmp_path / "key/copy.rttm", [("a", 0, 30)], "b")
    with pytest.raises(whosevoice.FileError, match="so does another file"):
        whosevoice.evaluate_turns(tmp_path / "key", tmp_path / "key")


@pytest.mark.parametrize(("collar", "skip_overlap"), [(0, False), (0.25, False), (0.25, True)])
def test_a_uem_and_noscore_regions_agree_with_pyannote(tmp_path, collar, skip_overlap):
    rng, uem = np.random.default_rng(0), tmp_path / "all.uem"
    for _ in range(15):
        truth, found = random_turns(rng), random_turns(rng)
        key, guess = (
            write(tmp_path / name, [(who, *span) for who, spans in turns.items() for span in spans])
            for name, turns in (("key.rttm", truth), ("found.rttm", found))
        )
        regions, hole = rng.uniform((0, 25), (25, 70), (2, 2)), Segment(start := rng.uniform(0, 55), start + 5)
        uem.write_text("".join(f"talk 1 {start} {end}\n" for start, end in regions + np.array([[0], [40]])))
        key.write_text(f"NOSCORE talk 1 {hole.start} 5 <NA> <NA> <NA> <NA> <NA>\n" + key.read_text())
        for given, scored in ((uem, load_uem(uem)["talk"]), (None, Timeline([Segment(0, 60)]))):
            expected = DiarizationErrorRate(2 * collar, skip_overlap)(
                annotation(truth), annotation(found), uem=scored.support().extrude(hole), detailed=True
            )
            ours = whosevoice.evaluate_turns(guess, key, collar, skip_overlap, uem=given)
            assert ours.speech_seconds == pytest.approx(expected["total"], abs=1e-3)
            assert (ours.missed, ours.false_alarm, ours.confusion) == pytest.approx(
                [expected[part] / expected["total"] for part in ("missed detection", "false alarm", "confusion")]
            )


@pytest.mark.parametrize(
    "text",
    [";; scored\na 1 0 10\n", "audio/a.wav NA 0.0 4\na.wav 1 3 10", "Regions;;;\nfile;channel;from;to\na;1;0,0;10,0\n"],
)
def test_only_the_recordings_and_speakers_in_the_uem_count(tmp_path, text):
    write(tmp_path / "key/a.rttm", [("ann", 0, 10), ("bo", 10, 20)], "a")
    write(tmp_path / "key/b.rttm", [("ann", 0, 30)], "b")
    write(tmp_path / "found/a.rttm", [("x", 1, 30)], "a")
    (tmp_path / "a.uem").write_text(text)
    done = run("evaluate", tmp_path / "found", "--key", tmp_path / "key", "--uem", tmp_path, "--collar", 0, "--json")
    [line] = json_lines(done.stdout)
    assert (line["der"], line["files"], line["files_counted_right"]) == (0.1, 1, 1)
    assert "not in the UEM and are not scored, such as b" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no line"), ("other 1 0 9", "lists none"), ("talk 1 9 2", "run forward"), ("talk 1 0\ntalk 1 5 9", "line 1")],
)
def test_a_bad_uem_is_refused(tmp_path, text, cause):
    key = write(tmp_path / "key.rttm", [("a", 0, 30)])
    (tmp_path / "bad.uem").write_text(text)
    with pytest.raises(whosevoice.FileError, match=f"bad.uem: .*{cause}"):
        whosevoice.evaluate_turns(key, key, uem=tmp_path / "bad.uem")
