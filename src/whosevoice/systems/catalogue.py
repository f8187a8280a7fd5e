"""The systems by name. Each is one module with a `load`, imported only when it is used."""

from dataclasses import dataclass
from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    summary: str
    lenders: tuple[str, ...] = ()
    """Systems whose shipped files it takes where its own folder has none of that name."""


_CLASSICAL = "classical.system"

SYSTEMS = {
    "campplus": Entry("pretrained", "Pretrained CAM++ from the hub: the most accurate, and the default"),
    "compact": Entry("network", "Our own small network on audio; needs no download"),
    "coded": Entry("network", "Our own small network on G.729 parameters, with no speech synthesis; the fastest"),
    "dtw": Entry("dtw", "Pass phrases, matched by time warping on G.729's envelope, pitch and gains"),
    "dtw-lsf": Entry("dtw", "Pass phrases on G.729's LSF, LPC and LPCC alone; less accurate than dtw"),
    "dtw-fields": Entry("dtw", "Pass phrases on seven raw G.729 fields; far less accurate than dtw"),
    "coded-gmm": Entry("coded_gmm", "A 64-component Gaussian mixture on the features of dtw, for any wording"),
    "gmm-ubm": Entry(_CLASSICAL, "A Gaussian mixture of cepstra, adapted from a universal one"),
    "glds-svm": Entry(_CLASSICAL, "A support vector machine on polynomials of cepstra"),
    "pitch-gmm": Entry(_CLASSICAL, "An adapted Gaussian mixture of pitch and energy"),
    "prosody-ngram": Entry(_CLASSICAL, "Bigrams of the rises and falls of pitch and energy"),
    "phone-ngram": Entry(_CLASSICAL, "Bigrams of phones and of acoustic units"),
    "phone-svm": Entry(_CLASSICAL, "A support vector machine on those bigrams", ("phone-ngram",)),
    "idiolect": Entry(_CLASSICAL, "Word bigrams, from a transcript or recognised; needs minutes of speech"),
    "mitll": Entry("fusion", "The fusion of those seven, with each one's share of an answer"),
    "supervector-svm": Entry(_CLASSICAL, "A support vector machine on a mixture's means, with NAP", ("gmm-ubm",)),
    "jfa": Entry(_CLASSICAL, "Joint factor analysis of speaker and channel", ("gmm-ubm",)),
    "ivector": Entry(_CLASSICAL, "I-vectors, compared by PLDA", ("gmm-ubm",)),
    "svm-gmm": Entry(_CLASSICAL, "An SVM's posterior for each frame, adjusted by mixtures", ("gmm-ubm", "glds-svm")),
    "mlp": Entry("classifiers", "A small network on real cepstra, trained by Levenberg-Marquardt on the gallery"),
    "rbf": Entry("classifiers", "A radial basis function network on real cepstra, fitted to the gallery"),
    "lvq": Entry("classifiers", "Learning vector quantisation of real cepstra, fitted to the gallery"),
    "anfis": Entry("classifiers", "Sixteen fuzzy rules on four inputs, fitted to the gallery"),
    "fuzzy-cmeans": Entry("classifiers", "Fuzzy clusters of each enrolled speaker's real cepstra"),
    "knn": Entry("classifiers", "A vote of the nearest enrolled frames of real cepstra"),
    "mahalanobis": Entry("classifiers", "The distance to each enrolled speaker's Gaussian of real cepstra"),
    "vq": Entry("classifiers", "The distortion of real cepstra under each enrolled speaker's codebook"),
}

CLASSICAL_SYSTEMS = tuple(name for name, entry in SYSTEMS.items() if entry.module == _CLASSICAL)
CLASSIFIERS = tuple(name for name, entry in SYSTEMS.items() if entry.module == "classifiers")
SMALL_NETWORKS = ("compact", "coded")
PHRASE_SYSTEMS = tuple(name for name, entry in SYSTEMS.items() if entry.module == "dtw")
"""These know a speaker only by the words that were enrolled."""
ON_CODEC_PARAMETERS = (*PHRASE_SYSTEMS, "coded-gmm", "coded")
"""These synthesise no speech from G.729."""


def domain_network(kind: str) -> str:
    """The shipped network that describes a recording's domain for a system that cannot."""
    return "coded" if kind in ON_CODEC_PARAMETERS else "compact"


@dataclass(frozen=True)
class SystemSummary:
    name: str
    summary: str


def list_systems() -> list[SystemSummary]:
    return [SystemSummary(name, entry.summary) for name, entry in SYSTEMS.items()]
