"""Managing a gallery. Only playing a recording loads audio libraries, so the rest starts at once."""

import os
from pathlib import Path
from typing import Self

from whosevoice.errors import FileError, GalleryError
from whosevoice.gallery import speakers, transfer
from whosevoice.gallery.database import Database
from whosevoice.gallery.speakers import EnrolledRecording, Speaker
from whosevoice.gallery.tie import get_tie


def default_path() -> Path:
    if path := os.environ.get("WHOSEVOICE_GALLERY"):
        return Path(path)
    import platformdirs

    return platformdirs.user_data_path("whosevoice", appauthor=False) / "gallery.db"


class Gallery:
    """The people in one gallery file. The file is made by the first enrolment."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._database = Database(path or default_path())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def path(self) -> Path:
        return self._database.path

    @property
    def tied_to(self) -> str | None:
        """The system of a voiceprint-only gallery, or None if the gallery keeps audio."""
        tie = get_tie(self._database)
        return tie.name if tie else None

    def speakers(self) -> list[Speaker]:
        return speakers.list_speakers(self._database)

    def recordings(self, name: str) -> list[EnrolledRecording]:
        """One person's recordings, oldest first."""
        return speakers.list_recordings(self._database, name)

    def write_recording(self, recording: int, output: str | os.PathLike[str]) -> None:
        """Saves the enrolled sound with this `id` as 16-bit WAV, to listen to."""
        from whosevoice.api.playback import write_wav
        from whosevoice.gallery import recordings

        speakers.require_recording(self._database, recording)
        if self.tied_to:
            raise GalleryError(f"{self.path}: it is voiceprint-only, so it keeps no sound")
        write_wav(recordings.load(self._database, recording), output, inputs=[self._database.location])

    def remove_recording(self, recording: int) -> None:
        """Erases the recording with this `id`, and its speaker too if it was their last."""
        speakers.remove_recording(self._database, recording)

    def rename(self, name: str, new_name: str) -> None:
        speakers.rename(self._database, name, new_name)

    def remove(self, *names: str) -> None:
        """Erases these people's names, sound and voiceprints from the file."""
        speakers.remove(self._database, *names)

    def export(self, path: str | os.PathLike[str], *names: str) -> int:
        """Writes the named speakers, or all, to a new gallery file. Returns the number of recordings."""
        with Gallery(path) as target:
            if target._database.exists():
                raise FileError(path, "it already exists; export to a new file")
            return transfer.copy(self._database, target._database, names)

    def import_from(self, path: str | os.PathLike[str], *names: str) -> int:
        """Adds the named speakers, or all, from another gallery. Returns the number of new recordings."""
        with Gallery(path) as source:
            return transfer.copy(source._database, self._database, names)
