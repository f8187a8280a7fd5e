from .api.comparison import Embedding, compare, embed, embed_each, score, score_each
from .api.demonstration import demo
from .api.diarization import diarize, diarize_each
from .api.evaluation import evaluate
from .api.fitting import calibrate, train
from .api.gallery import Gallery
from .api.inputs import Pick
from .api.inspection import extract_features, streams
from .api.results import (
    Candidate,
    Enrolment,
    Evaluation,
    Failure,
    Identification,
    SavedSystem,
    Score,
    Verdict,
)
from .api.turn_evaluation import TurnEvaluation, evaluate_turns, holds_turns
from .api.voices import Voices, open
from .diarization.results import Diarization, Participant, Turn
from .errors import Error, FileError, GalleryError, ModelError, ModelUnavailable
from .gallery.speakers import Speaker
from .media.recording import Stream
from .media.voip import parse_payload_types
from .systems.catalogue import SystemSummary, list_systems

__all__ = [
    "Candidate",
    "Diarization",
    "Embedding",
    "Enrolment",
    "Error",
    "Evaluation",
    "Failure",
    "FileError",
    "Gallery",
    "GalleryError",
    "Identification",
    "ModelError",
    "ModelUnavailable",
    "Participant",
    "Pick",
    "SavedSystem",
    "Score",
    "Speaker",
    "Stream",
    "SystemSummary",
    "Turn",
    "TurnEvaluation",
    "Verdict",
    "Voices",
    "calibrate",
    "compare",
    "demo",
    "diarize",
    "diarize_each",
    "embed",
    "embed_each",
    "evaluate",
    "evaluate_turns",
    "extract_features",
    "holds_turns",
    "list_systems",
    "open",
    "parse_payload_types",
    "score",
    "score_each",
    "streams",
    "train",
]
