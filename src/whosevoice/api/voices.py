"""A gallery and a system together: enrolling, identifying and verifying."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, Unpack

from whosevoice.api import inputs, lists
from whosevoice.api.batches import Batch
from whosevoice.api.gallery import Gallery
from whosevoice.api.inputs import Pick, PickOptions, or_failure, raising
from whosevoice.api.jobs import HeardTalkers, TalkersJob
from whosevoice.api.matching import Matcher
from whosevoice.api.results import Enrolment, Failure, Identification, Verdict
from whosevoice.api.resuming import journal_at, resumed, settings_of
from whosevoice.archive.journal import Journal
from whosevoice.archive.tasks import Task
from whosevoice.errors import FileError, ModelError
from whosevoice.gallery import recordings
from whosevoice.gallery.sound import Packed
from whosevoice.gallery.speakers import clean_name
from whosevoice.gallery.tie import Tie, get_tie, tied_to_another
from whosevoice.media import sources, voip
from whosevoice.media.sources import Content, Source
from whosevoice.parallel import count_cores, ordered_map
from whosevoice.progress import Progress, counted, ignore_progress
from whosevoice.scoring.decisions import FALSE_ACCEPT, check_rate
from whosevoice.systems import registry
from whosevoice.text import reading
from whosevoice.types import NOTHING_HEARD, Evidence


class Voices(Gallery):
    """What `whosevoice.open` returns. Calls that end in `_each` yield a `Failure` for a bad file and go on.

    Any number of threads may share one.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        system: str | os.PathLike[str] | None = None,
        *,
        voiceprint_only: bool = False,
        jobs: int | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        """Opens a gallery. With `voiceprint_only`, a new one keeps no audio and is tied to `system`."""
        super().__init__(path)
        self._system, self._voiceprint_only = system, voiceprint_only
        self._jobs, self._progress = count_cores(jobs), progress
        self._matcher: Matcher | None = None
        self._lock = threading.Lock()

    @property
    def matcher(self) -> Matcher:
        with self._lock:
            self._matcher = self._matcher or self._load_matcher()
            return self._matcher

    @property
    def is_empty(self) -> bool:
        return recordings.is_empty(self._database)

    def _load_matcher(self) -> Matcher:
        tie, name = get_tie(self._database), registry.chosen_name(self._system)
        recogniser = None if tie and name in (None, tie.name) else registry.load(name)
        if tie and (recogniser is None or registry.is_bare_model_of(recogniser, tie.fingerprint)):
            try:
                recogniser, fingerprint = registry.from_files(tie.files(), tie.name), tie.fingerprint
            except ModelError as error:
                raise type(error)(f"{self.path}: {error}") from None
        else:
            assert recogniser
            fingerprint = recogniser.system.fingerprint
            if tie and tie.fingerprint != fingerprint:
                raise tied_to_another(self._database, tie.name, recogniser.name)
        return Matcher(self._database, recogniser, fingerprint, self._jobs, self._progress)

    def enroll(self, name: str, *files: Source, **pick: Unpack[PickOptions]) -> list[Enrolment]:
        """Adds recordings of one person. A bad file raises an error, and those before it stay enrolled."""
        return list(raising(self.enroll_each(((name, file) for file in files), **pick)))

    def enroll_from(self, table_or_folder: lists.PathLike, **pick: Unpack[PickOptions]) -> list[Enrolment]:
        """Adds those of a table with `speaker` and `path` columns, or of a subfolder for each speaker."""
        return list(raising(self.enroll_each(table_or_folder, **pick)))

    def enroll_each(
        self, named: lists.PathLike | Iterable[tuple[str, Source]], **pick: Unpack[PickOptions]
    ) -> Iterator[Enrolment | Failure]:
        """Takes a table, a folder, or pairs of name and file. A recording is on the disk when it is yielded."""
        if isinstance(named, str | os.PathLike):
            named = [(row.speaker, row.path) for row in lists.read_speakers(named)]
        work: list[tuple[str, Source] | Failure] = [
            file if isinstance(file, Failure) else (clean_name(name), file)
            for name, given in named
            for file in inputs.expand([given])
        ]
        matcher, picked = self.matcher, Pick(**pick)
        recogniser, tie = matcher.recogniser, None
        if self._voiceprint_only or self.tied_to:
            registry.check_chosen(recogniser, self.path)
            tie = Tie(recogniser.name, matcher.fingerprint, lambda: registry.to_files(recogniser))

        def prepare(item: tuple[str, Source]) -> tuple[str, Packed, Evidence]:
            heard = inputs.enough(inputs.hear_person(recogniser, item[1], picked))
            return item[0], Packed(heard.recording, keep_sound=tie is None), heard.evidence

        prepared = ordered_map(or_failure(prepare), work, self._jobs)
        for result in counted(prepared, len(work), "Enrolling", self._progress):
            if isinstance(result, Failure):
                yield result
                continue
            name, packed, evidence = result
            with closing(packed):
                added = recordings.add(self._database, name, packed, matcher.fingerprint, evidence, tie)
            yield Enrolment(name, packed.file, evidence.speech_seconds, added)

    def identify(
        self,
        *files: Source,
        false_accept: float = FALSE_ACCEPT,
        resume: lists.PathLike | None = None,
        cluster: str | None = None,
        **pick: Unpack[PickOptions],
    ) -> list[Identification]:
        """An answer for each voice in each file. At most `false_accept` of strangers are given a name."""
        return list(
            raising(self.identify_each(files, false_accept=false_accept, resume=resume, cluster=cluster, **pick))
        )

    def identify_each(
        self,
        files: Iterable[Source],
        *,
        false_accept: float = FALSE_ACCEPT,
        resume: lists.PathLike | None = None,
        cluster: str | None = None,
        **pick: Unpack[PickOptions],
    ) -> Iterator[Identification | Failure]:
        """A capture that comes through a pipe is answered as its calls proceed, as by `listen`.

        The file `resume` keeps each file's results, and a later run gives them again without the work.
        `cluster` is the address of a Dask scheduler, whose workers then hear the files.
        """
        self._prepare_to_decide(false_accept)
        picked, matcher = Pick(**pick), self.matcher
        if resume is not None:
            registry.check_chosen(matcher.recogniser, resume)
        job = TalkersJob(matcher.recogniser, picked.from_anywhere() if cluster else picked)
        batch = Batch(job, partial(self._answers, false_accept), self._jobs, cluster)

        def settings() -> dict[str, object]:
            return settings_of("identify", matcher.recogniser, matcher.digest(), picked, false_accept=false_accept)

        with journal_at(resume, settings) as journal:
            for are_pipes, group in groupby(inputs.expand(files, but=[resume]), _is_pipe):
                if are_pipes:
                    for pipe in group:
                        yield from self._identify_pipe(str(pipe), batch, picked, false_accept)
                else:
                    yield from self._identify_files(group, batch, journal)

    def verify(
        self, name: str, file: Source, *, false_accept: float = FALSE_ACCEPT, **pick: Unpack[PickOptions]
    ) -> Verdict:
        """Whether the voice in a file is that of an enrolled person."""
        self._prepare_to_decide(false_accept)
        self.matcher.check_enrolled(name)
        heard = inputs.hear_person(self.matcher.recogniser, file, Pick(**pick))
        return self.matcher.verify(name, heard.evidence, false_accept)

    def listen(
        self,
        port: int,
        host: str = "127.0.0.1",
        *,
        false_accept: float = FALSE_ACCEPT,
        payload_types: Mapping[int, str] | None = None,
        idle_seconds: float = 10,
        stop: threading.Event | None = None,
    ) -> Iterator[Identification]:
        """Names the voices in RTP that arrives on a UDP port, until `stop` is set and every stream is ended."""
        from whosevoice.api import live

        with live.bind(host, port) as udp:
            self._prepare_to_decide(false_accept)
            looks = live.Looks(self.matcher, false_accept)
            yield from live.listen(udp, looks, payload_types, idle_seconds, stop or threading.Event(), self._jobs)

    def _prepare_to_decide(self, false_accept: float) -> None:
        check_rate(false_accept)
        self.matcher.enrolled()
        self.matcher.recogniser.warn_if_uncalibrated()

    def _answers(self, false_accept: float, task: Task, heard: HeardTalkers) -> list[Identification]:
        identify = partial(self.matcher.identify, task.file, heard.channel, heard.stream, false_accept=false_accept)
        return [
            replace(identify(each.evidence), talker=each.label, talkers=len(heard.talkers)).during(each.spans)
            for each in heard.talkers
        ] or [identify(NOTHING_HEARD)]

    def _identify_files(
        self, files: Iterable[Source | Content | Failure], batch: Batch[Any, Identification], journal: Journal | None
    ) -> Iterator[Identification | Failure]:
        items = [file if isinstance(file, Failure) else Task.of(file) for file in files]
        return resumed(batch, items, journal, Identification.from_json, partial(self._progress, "Listening"))

    def _identify_pipe(
        self, file: str, batch: Batch[Any, Identification], pick: Pick, false_accept: float
    ) -> Iterator[Identification | Failure]:
        try:
            with reading(file) as pipe:
                if voip.is_capture(pipe.peek(sources.HEAD_BYTES)) and replace(pick, payload_types=None) == Pick():
                    from whosevoice.api import live

                    looks = live.Looks(self.matcher, false_accept)
                    yield from live.follow(pipe, file, looks, pick.payload_types, self._jobs)
                    return
                content = sources.spool(pipe, file)
        except FileError as error:
            yield Failure(error.file, error.cause)
        else:
            yield from self._identify_files([content], replace(batch, cluster=None), None)


open = Voices


def _is_pipe(source: Source | Failure) -> bool:
    return isinstance(source, str | os.PathLike) and sources.is_pipe(os.fspath(source))
