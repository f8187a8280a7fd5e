"""The peer as its users run it: python benchmarks/sherpa_embed.py MODEL OUT.npz FILE...

WAV files are read directly, and everything else is decoded by FFmpeg. Nothing of whosevoice is imported.
"""

import subprocess
import sys
import wave

import numpy as np
import sherpa_onnx


def decode(file):
    if file.endswith(".wav"):
        with wave.open(file) as sound:
            return np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768, sound.getframerate()
    raw = ["-f", "g729"] if file.endswith(".g729") else []
    command = ["ffmpeg", "-v", "error", *raw, "-i", file, "-ar", "16000", "-f", "f32le", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.float32), 16000


def embedder(model):
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model, 1))

    def embed(samples, rate):
        stream = extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        return np.array(extractor.compute(stream))

    return embed


if __name__ == "__main__":
    model, output, *files = sys.argv[1:]
    embed = embedder(model)
    np.savez(output, **{file: embed(*decode(file)) for file in files})
