"""Whose voice is this? Calibrated speaker recognition for recordings, conversations and VoIP traffic.

with whosevoice.open("voices.db") as voices:
    voices.enroll("alice", "alice-1.m4a", "alice-2.wav")
    for voice in voices.identify("office.pcap"):
        print(voice.decision, voice.speaker, voice.llr)
"""

import os

import lazy_loader

# ONNX Runtime otherwise keeps a device identifier and reports to Microsoft. It reads this once, as it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# The names stand in `__init__.pyi`, and each is imported on first use, so a program pays only for what it calls.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
