"""The parameters of the G.729 codec: read from a bitstream, or derived from ordinary audio."""

from whosevoice.features.g729.analysis import Encoder, analyse, bitstreams, encode, parameters
from whosevoice.features.g729.decoder import SILENCE_DB, Decoder, Parameters, decode
from whosevoice.features.g729.envelope import first_subframe_lsf, lpc, lpcc
from whosevoice.features.g729.fields import raw_fields

__all__ = [
    "SILENCE_DB",
    "Decoder",
    "Encoder",
    "Parameters",
    "analyse",
    "bitstreams",
    "decode",
    "encode",
    "first_subframe_lsf",
    "lpc",
    "lpcc",
    "parameters",
    "raw_fields",
]
