"""One scenario at one sample size, and the data of its replicates."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError
from mlesim.simulation.generator import GeneratedSamples
from mlesim.simulation.sources import DataSource, ModelSource

# One generator draws a block of replicates with about this many observations. Making a generator
# costs about 20 microseconds, and drawing the block 300 to 1,500. A change to this number changes
# every study's data.
_BLOCK_OBSERVATIONS = 2**16
# A source that asks for more replicates in a block gets them up to this size, of 32 MB.
_MOST_BLOCK_OBSERVATIONS = 2**22

_BLOCK_STREAM, _CHECKSUM_STREAM = 0, 1
# Rare events beside fixed covariates often give the same data twice, but not this many times.
_OTHER_SEEDS = 256
# Data with fewer distinct numbers may be constant by design, as zeros beside two arms' labels are.
_VARIED = 6
# No whole-number combination of the roots of primes is 0, so different counts give different sums.
_CHECKSUM_WEIGHTS = np.sqrt([2, 3, 5, 7]) / 16


class Cell:
    """A replicate's data depend only on the seed, the scenario's values, n and its index."""

    def __init__(self, source: DataSource, n: int, seed: int) -> None:
        self.source, self.n, self.seed = source, n, seed

    def at_size(self, n: int) -> Cell:
        return Cell(self.source, n, self.seed)

    @property
    def scenario_key(self) -> str:
        return self._values_key + self.source.variant

    @cached_property
    def _values_key(self) -> str:
        """A digest of the scenario's values, whatever their order and whether fixed or free."""
        digest = hashlib.sha256()
        for name, value in sorted(self.source.values.items()):
            # Adding 0.0 turns -0.0 into 0.0.
            known = value if isinstance(value, str) else (np.asarray(value, "<f8") + 0.0).tobytes()
            digest.update(repr((name, known)).encode())
        return digest.hexdigest()[:32]

    @cached_property
    def key(self) -> int:
        """The number from which all of the cell's random streams are seeded."""
        text = f"{self.seed} {self.n} {self._values_key}"
        return int(hashlib.sha256(text.encode()).hexdigest()[:32], 16)

    @property
    def observations(self) -> int:
        """The values in one sample, by which work and memory are measured."""
        return self.n * self.source.unit_size

    @property
    def block(self) -> int:
        """How many replicates one generator draws."""
        least = min(self.source.min_block, _MOST_BLOCK_OBSERVATIONS // self.observations)
        return min(max(_BLOCK_OBSERVATIONS // self.observations, least, 1), self.source.max_block)

    def samples(self, start: int, stop: int) -> Samples:
        """The data of the replicates in `range(start, stop)`."""
        parts = []
        for low, high in within_blocks(start, stop, self.block):
            index, first = divmod(low, self.block)
            drawn = self._draw(_BLOCK_STREAM, index, self.block)
            whole = high - low == self.block
            parts.append(drawn if whole else drawn.take(slice(first, first + high - low)))
        return Samples.join(parts)

    def sampler_checksum(self) -> list[float]:
        """A few numbers that change if the sampler or the density does. Refuses a bad sampler."""
        sample = self._draw(_CHECKSUM_STREAM, 0, 1)
        numbers = sample.numbers(8)[0].tolist()
        if not np.array_equal(numbers, self._draw(_CHECKSUM_STREAM, 0, 1).numbers(8)[0], True):
            raise InputError(
                f"The sampler of {self.source.name} gave different data from the same seed, so no "
                "result could be reproduced. Draw from its `rng` argument alone, as in "
                "rng.normal(size=size) or scipy.stats.norm.rvs(size=size, random_state=rng)."
            )
        loglik = self._loglik(sample)
        others = (self._draw(_CHECKSUM_STREAM, index, 1) for index in range(1, _OTHER_SEEDS))
        if self._ignores_rng() and all(
            numbers == other.numbers(8)[0].tolist() and loglik == self._loglik(other)
            for other in others
        ):
            raise InputError(
                f"The sampler of {self.source.name} gave the same data from different seeds, so "
                "replicates would repeat. Draw from its `rng` argument, not from a generator with "
                "a seed of its own."
            )
        return [*numbers, *loglik]

    def _ignores_rng(self) -> bool:
        """Whether varied data come without a draw. Constant data, as at p = 0, need none."""
        rng = self._rng(_CHECKSUM_STREAM, 0)
        sample = self.source.draw(rng, 1, self.n)
        values = sample.contents(0) if isinstance(sample, GeneratedSamples) else sample.numbers(8)
        unused = rng.random() == self._rng(_CHECKSUM_STREAM, 0).random()
        return unused and len(np.unique(values)) >= _VARIED

    def _loglik(self, samples: Samples) -> list[float]:
        true = self.source.with_likelihood()
        return [] if true is None else list(true.loglik_and_score(samples)[0].tolist())

    def _draw(self, stream: int, index: int, count: int) -> Samples:
        return self.source.draw(self._rng(stream, index), count, self.n)

    def _rng(self, stream: int, index: int) -> np.random.Generator:
        seeds = np.random.SeedSequence(self.key, spawn_key=(stream, index))
        return np.random.Generator(np.random.SFC64(seeds))


class ModelCell(Cell):
    """A cell whose data come from a model, for the checks that need its likelihood."""

    source: ModelSource

    def __init__(self, model: Distribution, theta: Floats, n: int, seed: int) -> None:
        super().__init__(ModelSource(model, theta), n, seed)
        self.model, self.theta = model, theta


def within_blocks(start: int, stop: int, block: int) -> Iterator[tuple[int, int]]:
    """The range from `start` to `stop`, cut at the multiples of `block`."""
    for edge in range(start - start % block, stop, block):
        yield max(edge, start), min(edge + block, stop)


def checksums(samples: Samples) -> Floats:
    """A weighted sum of a few observations of each sample. Unlike a hash, it survives rounding."""
    count = len(_CHECKSUM_WEIGHTS)
    numbers = np.abs(samples.numbers(count)[:, :count])
    return numbers @ _CHECKSUM_WEIGHTS[: numbers.shape[1]]


def same_checksum(one: list[float], other: list[float]) -> bool:
    """Whether two sampler checksums agree, up to the last digits, in which processors differ."""
    return len(one) == len(other) and np.allclose(one, other, rtol=1e-9, atol=0, equal_nan=True)
