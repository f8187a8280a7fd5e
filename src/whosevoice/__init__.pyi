from .api.adaptation import adapt
from .api.archives import Hit, Indexed, index, index_each, search, unindex
from .api.comparison import Embedding, compare, embed, embed_each, score, score_each
from .api.corrections import check_diarization, enroll_talker, extract_talker, move_turn, name_talker
from .api.demonstration import demo
from .api.diarization import diarize, diarize_each
from .api.evaluation import evaluate
from .api.fitting import calibrate
from .api.gallery import Gallery
from .api.hearing import LiveVoice
from .api.inputs import Pick
from .api.inspection import extract_features, streams
from .api.lengths import Length, measure_length
from .api.playback import Waveform, waveforms, write_playback
from .api.presentation import evidence_in_words
from .api.reports import Report, report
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
from .api.rules import Condition, Rule, fuzzy_rules
from .api.training import train
from .api.turn_evaluation import TurnEvaluation, evaluate_turns, holds_turns
from .api.turn_files import format_turns
from .api.voices import Voices, open
from .archive.store import ArchiveError
from .diarization.results import Diarization, Participant, Turn
from .errors import Error, FileError, GalleryError, ModelError, ModelUnavailable
from .gallery.speakers import BadName, EnrolledRecording, NotEnrolled, Speaker
from .media.recording import Stream
from .media.voip import parse_payload_types
from .server.limits import Limits
from .server.running import serve
from .systems.catalogue import SystemSummary, list_systems

__all__ = [
    "ArchiveError",
    "BadName",
    "Candidate",
    "Condition",
    "Diarization",
    "Embedding",
    "EnrolledRecording",
    "Enrolment",
    "Error",
    "Evaluation",
    "Failure",
    "FileError",
    "Gallery",
    "GalleryError",
    "Hit",
    "Identification",
    "Indexed",
    "Length",
    "Limits",
    "LiveVoice",
    "ModelError",
    "ModelUnavailable",
    "NotEnrolled",
    "Participant",
    "Pick",
    "Report",
    "Rule",
    "SavedSystem",
    "Score",
    "Speaker",
    "Stream",
    "SystemSummary",
    "Turn",
    "TurnEvaluation",
    "Verdict",
    "Voices",
    "Waveform",
    "adapt",
    "calibrate",
    "check_diarization",
    "compare",
    "demo",
    "diarize",
    "diarize_each",
    "embed",
    "embed_each",
    "enroll_talker",
    "evaluate",
    "evaluate_turns",
    "evidence_in_words",
    "extract_features",
    "extract_talker",
    "format_turns",
    "fuzzy_rules",
    "holds_turns",
    "index",
    "index_each",
    "list_systems",
    "measure_length",
    "move_turn",
    "name_talker",
    "open",
    "parse_payload_types",
    "report",
    "score",
    "score_each",
    "search",
    "serve",
    "streams",
    "train",
    "unindex",
    "waveforms",
    "write_playback",
]
