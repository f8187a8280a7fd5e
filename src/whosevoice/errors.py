"""The errors that users can cause and mend."""


class Error(Exception):
    """Base of every error that whosevoice raises on purpose."""


class FileError(Error):
    """A file cannot be used. `file` is its path as given and `cause` says why."""

    def __init__(self, file: object, cause: str) -> None:
        super().__init__(str(file), cause)
        self.file = str(file)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class GalleryError(Error):
    """The gallery cannot be opened or changed as asked."""


class ModelError(Error):
    """A system is unknown, cannot be had, or cannot do what was asked."""
