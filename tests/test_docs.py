"""The manual's examples, run in order on each page, and its links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import whosevoice
from tests.sounds import CALL_B, MESSAGE_A, VOICE_A, VOICE_B, sessions_by_speaker
from whosevoice.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These wait for clients, need another machine or take minutes. Other tests run their like; here they are parsed.
ONLY_PARSED = re.compile(r"^(serve|listen|train (compact|mitll))|--cluster|hf:|--system resnet|takes\.csv")


def examples(page):
    """Pairs of language and code."""
    for language, block in re.findall(r"(?s)```(console|python)\n(.*?)```", page.read_text("utf-8")):
        if language == "console":
            yield from (
                ("console", line) for line in re.findall(r"(?m)^\$ whosevoice ([^>\n]*)", block.replace("\\\n", ""))
            )
        elif not re.search("websockets|imblearn", block):  # those need a server, or the reader's own arrays
            yield language, block


@pytest.fixture
def desk(data, tmp_path, monkeypatch):
    """A folder with the files that the examples name. Their endings mislead, which must not matter."""
    interview = data / "conversations" / "interviews" / "interview03"
    files = {
        **dict.fromkeys(("alice-1.m4a", "alice.wav", "a.wav", "take-1.wav", "take-2.wav", "take-3.wav"), VOICE_A),
        **dict.fromkeys(
            ("alice-2.wav", "voicemail.amr", "voicemail.wav", "call.wav", "caller.wav", "calls/one.wav"), MESSAGE_A
        ),
        **{"b.wav": VOICE_B, "call.g729": CALL_B, "office.pcap": data / "captures" / "six-calls.pcap"},
        "interview.mp3": interview.with_suffix(".opus"),
    }
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHOSEVOICE_SYSTEM", "compact")
    for folder in ("calls", "reference"):
        Path(folder).mkdir()
    for name, source in files.items():
        shutil.copy(source, name)
    shutil.copytree(data / "conversations" / "calls", "samples", ignore=shutil.ignore_patterns("stereo", "*.rttm"))
    turns = interview.with_suffix(".rttm").read_text().replace(interview.name, "interview")
    Path("reference/interview.rttm").write_text(turns)
    start, length = map(float, turns.split()[3:5])
    tier = f'"IntervalTier"\n"alice"\n0\n99\n1\n{start}\n{start + length}\n"alice"\n'
    Path("corrected.TextGrid").write_text(
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n99\n<exists>\n1\n{tier}'
    )
    people = [each for each in sessions_by_speaker(data / "calibration").items() if len(each[1]) > 1][:12]
    rows = (
        f"{name},{min(paths, key=lambda path: abs(path.stat().st_size - 9000))}\n"
        for name, sessions in people
        for paths in sessions[:2]
    )
    Path("speakers.csv").write_text("speaker,path\n" + "".join(rows))
    with whosevoice.open() as voices:
        voices.enroll("bob", VOICE_B)


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, desk):
    for language, code in examples(page):
        if language == "python":
            exec(code, {"whosevoice": whosevoice})
            continue
        name, *arguments = shlex.split(code)
        if ONLY_PARSED.search(code):
            app.commands[name].make_context(name, arguments)
        else:
            status = app.main([name, *arguments], standalone_mode=False)
            assert status in ((None, 1) if name in ("verify", "compare") else (None,)), code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target
