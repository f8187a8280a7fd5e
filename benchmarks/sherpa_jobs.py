"""Our jobs as a user of sherpa-onnx would script them: python benchmarks/sherpa_jobs.py MODELS JOB ARGUMENT...

WAV files are read directly, and everything else is decoded by FFmpeg. Nothing of whosevoice is imported. The peer
answers with cosines, looks for no second voice, and keeps no sound.
"""

import subprocess
import sys
import wave
from functools import cached_property
from pathlib import Path

import numpy as np
import sherpa_onnx

CLUSTERING_THRESHOLD = 0.7


def decode(file):
    if str(file).endswith(".wav"):
        with wave.open(str(file)) as sound:
            return np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768, sound.getframerate()
    raw = ["-f", "g729"] if str(file).endswith(".g729") else []
    command = ["ffmpeg", "-v", "error", *raw, "-i", file, "-ar", "16000", "-f", "f32le", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.float32), 16000


class Peer:
    """`folder` holds `campplus.onnx` and `segmentation.onnx`, and is where the vectors are kept."""

    def __init__(self, folder, model=None):
        self.folder = Path(folder)
        self.config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(str(model or self.folder / "campplus.onnx"), 1)

    @cached_property
    def extractor(self):
        return sherpa_onnx.SpeakerEmbeddingExtractor(self.config)

    @cached_property
    def diarizer(self):
        model = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(model=str(self.folder / "segmentation.onnx"))
        config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
            segmentation=sherpa_onnx.OfflineSpeakerSegmentationModelConfig(pyannote=model, num_threads=1),
            embedding=self.config,
            clustering=sherpa_onnx.FastClusteringConfig(num_clusters=-1, threshold=CLUSTERING_THRESHOLD),
        )
        return sherpa_onnx.OfflineSpeakerDiarization(config)

    def vector(self, samples, rate):
        stream = self.extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        vector = np.array(self.extractor.compute(stream))
        return vector / np.linalg.norm(vector)

    def embed(self, *files):
        return np.array([self.vector(*decode(file)) for file in files])

    def enroll(self, *files):
        np.save(self.folder / "vectors.npy", self.embed(*files))

    def identify(self, *files):
        return (self.embed(*files) @ np.load(self.folder / "vectors.npy").T).argmax(axis=1)

    def compare(self, first, second):
        return np.dot(*self.embed(first, second))

    def score(self, trials):
        pairs = [line.split()[1:] for line in Path(trials).read_text().splitlines()]
        files = sorted({name for pair in pairs for name in pair})
        vectors = dict(zip(files, self.embed(*(Path(trials).with_name(name) for name in files)), strict=True))
        return [vectors[first] @ vectors[second] for first, second in pairs]

    def diarize(self, file):
        return self.diarizer.process(decode(file)[0]).sort_by_start_time()


if __name__ == "__main__":
    getattr(Peer(sys.argv[1]), sys.argv[2])(*sys.argv[3:])
