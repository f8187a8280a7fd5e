"""Trains the network of `scoring/reference.py` on simulated galleries. `recipes.weights` calls it.

Some galleries are scored by a calibration that never met their language or their distortions, since those are the
ones that need correcting.
"""

import numpy as np
import torch
from torch.nn import functional

from recipes.data import POPULATIONS
from whosevoice.scoring import reference
from whosevoice.scoring.calibration import BEND_Z
from whosevoice.systems.recogniser import standings_of
from whosevoice.training.calibration_sets import speaker_pitches
from whosevoice.training.trials import sides_of

SYSTEMS = ("campplus", "compact")
LEFT_OUT = (
    {"speed", "codec", "room"},
    {"overload", "noise", "modulation"},
    {"vocoder", "filtering", "processing", "Malayalam"},
)
N_CHAINS, SHAPES = 150, ((36, 1), (36, 1), (12, 3))
N_GALLERIES, N_UNFAMILIAR_GALLERIES, N_TRIALS = 700, 110, 60
SIZES = (2, 3, 5, 9, 14, 14, 20, 30, reference.MAX_VOICES)
N_UNITS, N_POOLED, N_STEPS = 32, 6, 8000
CONSISTENCY, RESTRAINT = 0.1, 0.003


def simulate(builder):
    """Arrays with a row for each trial: whether it is a target, its curve, its standings, which of those count,
    and which are of neither side's speaker."""
    rng, trials = np.random.default_rng(0), []
    for name in SYSTEMS:
        populations = builder.populations(name, "galleries", N_CHAINS, seed=10, shapes=SHAPES)
        for without in map(frozenset, (set(), *LEFT_OUT)):
            recogniser, _ = builder.fit(name, without)
            for _ in range(N_UNFAMILIAR_GALLERIES if without else N_GALLERIES):
                index = rng.choice(len(populations), p=list(POPULATIONS.values()))
                is_new = not without or list(POPULATIONS)[index] in without
                trials += gallery_trials(recogniser, populations[index], None if is_new else without, rng)
    return [np.array(each) for each in zip(*trials, strict=True)]


def draw_pool(population, families, rng):
    """Sides of one condition: a chain with one of `families`, or with None any chain or one band of plain speech."""
    if families or rng.random() < 0.5:
        chains = [each for each in population.conditions if not families or each.families & families]
        return sides_of(chains[rng.integers(len(chains))].examples, True) if chains else []
    band = rng.choice([each.band for each in population.examples[rng.integers(len(population.examples))].versions])
    sides = [each for each in sides_of(population.examples, True) if each.recordings[0].band == band]
    weights = np.sqrt([sum(one.speech_seconds for one in each.recordings) for each in sides])
    return [sides[at] for at in rng.choice(len(sides), min(len(sides), 120), False, weights / weights.sum())]


def gallery_trials(recogniser, population, families, rng):
    own, other = draw_pool(population, families, rng), draw_pool(population, None, rng)
    if min(len(own), len(other)) < 10:
        return []
    sides, pitches = own + other, speaker_pitches(population.examples)
    speakers, sessions = (np.array([each[field] for each in sides]) for field in (0, 1))
    is_own, pitch = np.arange(len(sides)) < len(own), np.array([pitches[each] for each in speakers])
    voiceprints = recogniser.voiceprints([each.recordings for each in sides])
    assessed = recogniser.assess(voiceprints, voiceprints.longest)
    standings, curves = standings_of(assessed), np.stack(list(vars(assessed).values())[:4], axis=-1)
    is_near = np.abs(pitch[:, None] - pitch) <= np.median(np.abs(pitch[:, None] - pitch))
    is_same, pairs = speakers[:, None] == speakers, np.outer(is_own if rng.random() < 0.75 else ~is_own, is_own)
    kinds = [np.argwhere(pairs & each) for each in (~is_same & is_near, is_same & (sessions[:, None] != sessions))]
    trials = []
    for number in range(N_TRIALS * all(map(len, kinds))):
        probe, enrolled = rng.choice(kinds[is_target := number % 3 == 0])
        others = rng.permutation(np.flatnonzero(~is_same[probe] & ~is_same[enrolled]))
        size, kind = rng.choice(SIZES), rng.choice(4, p=(0.46, 0.21, 0.1, 0.23))
        voices = _one_of_each(others[is_own[others]], speakers, size)
        if kind == 1:  # several channels
            voices = np.where(
                rng.random(size) < rng.uniform(0.2, 0.95), _one_of_each(others[~is_own[others]], speakers, size), voices
            )
        elif kind == 2:  # nobody like these two
            unlike = others[~is_own[others] if rng.random() < 0.6 else ~is_near[enrolled, others]]
            voices = _one_of_each(unlike if len(unlike) else others, speakers, size)
        elif kind == 3:  # one person many times, most often the one who is sought
            again = np.flatnonzero(is_own & is_same[rng.choice([probe, probe, probe, enrolled, voices[0]])])
            voices = (
                np.where(rng.random(size) < rng.uniform(0.05, 1.6), rng.choice(again, size), voices)
                if len(again)
                else voices
            )
        found = np.hstack([standings[probe, voices], standings[enrolled, voices]])
        padded = np.pad(found, ((0, reference.MAX_VOICES - size), (0, 0)))
        is_other = np.pad(~is_same[probe, voices] & ~is_same[enrolled, voices], (0, reference.MAX_VOICES - size))
        trials.append((is_target, curves[probe, enrolled], padded, np.arange(reference.MAX_VOICES) < size, is_other))
    return trials


def _one_of_each(places, speakers, size):
    """Speakers come again only if there are too few."""
    return np.resize(places[np.sort(np.unique(speakers[places], return_index=True)[1])], size)


def corrected(layers, curves, inputs, counts):
    """`ReferenceNetwork.correct`, with gradients."""
    voice_in, voice_out, pooled_in, pooled_out = layers
    found = voice_out(torch.tanh(voice_in(inputs)))
    weights = counts[..., None] * functional.softplus(found[..., :1])
    pooled = torch.cat([(weights * found[..., 1:]).sum(1), torch.ones(len(counts), 1)], 1) / (1 + weights.sum(1))
    shift, log_scale, offset = pooled_out(torch.tanh(pooled_in(pooled))).T
    return llrs_at(curves, shift) * torch.exp(log_scale) + offset


def llrs_at(curves, shift):
    z, offset, slope, bend = curves.T
    return offset + slope * (z - shift) + bend * functional.softplus(2 * (z - shift - BEND_Z)) / 2


def train(trials):
    """The arrays of a `ReferenceNetwork`.

    Cross-entropy alone is indifferent between a high LLR and a very high one. So the network is also asked to answer
    as if the two sides' speakers were not among the voices, and to change an LLR no more than it must.
    """
    torch.manual_seed(0)
    is_target, curves, standings, counts, is_other = trials
    inputs = [reference.voice_inputs(standings.astype(np.float32), each) for each in (counts, is_other)]
    scales = inputs[0][counts].std(axis=0)
    everyone, others = (
        (torch.tensor(x / scales, dtype=torch.float32), torch.tensor(m))
        for x, m in zip(inputs, (counts, is_other), strict=True)
    )
    is_target, curves = (torch.tensor(each, dtype=torch.float32) for each in (is_target, curves))
    shapes = ((len(scales), N_UNITS), (N_UNITS, 1 + N_POOLED), (N_POOLED + 1, N_UNITS), (N_UNITS, 3))
    layers = torch.nn.ModuleList(torch.nn.Linear(*each) for each in shapes)
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=N_STEPS)
    prior, share = torch.tensor(-2.0), is_target.mean()  # decisions in a gallery are taken at high LLRs
    weights = torch.where(is_target > 0, prior.sigmoid() / share, (-prior).sigmoid() / (1 - share))
    for _ in range(N_STEPS):
        some = torch.randint(len(is_target), (512,))
        llrs = corrected(layers, curves[some], *(each[some] for each in everyone))
        loss = functional.binary_cross_entropy_with_logits(llrs + prior, is_target[some], weights[some])
        loss += RESTRAINT * functional.huber_loss(llrs, llrs_at(curves[some], 0))
        again = some[has_again := (everyone[1][some] != others[1][some]).any(1)]
        with torch.no_grad():
            without = corrected(layers, curves[again], *(each[again] for each in others))
            without = torch.where(others[1][again].sum(1) >= reference.MIN_VOICES, without, llrs_at(curves[again], 0))
        loss += CONSISTENCY * functional.huber_loss(llrs[has_again], without)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    arrays = [torch.cat([each.weight.T, each.bias[None]]).detach().numpy() for each in layers]
    arrays[0][:-1] /= scales[:, None]
    return dict(zip(reference.ReferenceNetwork.__dataclass_fields__, arrays, strict=True))
