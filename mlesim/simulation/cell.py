"""One scenario at one sample size, and the data of its replicates."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError
from mlesim.models.base import BaseModel
from mlesim.models.joint import JointModel
from mlesim.models.samples import Samples

# These three define the random streams, so a change to one changes every study's data.
# Making a generator costs about 20 microseconds, and drawing 2**16 values 300 to 1,500.
_BLOCK_OBSERVATIONS = 2**16
_BLOCK_REPLICATES = 1024
# A JointModel calls Python for each data set, so that unused ones would be dear.
_JOINT_BLOCK_REPLICATES = 8

_BLOCK_STREAM, _WITNESS_STREAM = 0, 1
# The roots of primes have no whole multiples in common, so other counts give another sum.
_CHECKSUM_WEIGHTS = np.sqrt([2, 3, 5, 7]) / 16


@dataclass(frozen=True, eq=False)
class Cell:
    """A replicate's data depend only on the seed, the scenario's values, n and its index."""

    model: BaseModel
    theta: Floats
    n: int
    seed: int
    #: Tells apart scenarios that differ in a function, such as a law of censoring times.
    variant: str = ""

    @property
    def scenario_key(self) -> str:
        return self._values_key + self.variant

    @cached_property
    def _values_key(self) -> str:
        """A digest of the scenario's values, whatever their order and whether fixed or free."""
        digest = hashlib.sha256()
        for name, value in sorted(self.model.arguments(self.theta).items()):
            # Adding 0.0 turns -0.0 into 0.0.
            known = value if isinstance(value, str) else (np.asarray(value, "<f8") + 0.0).tobytes()
            digest.update(repr((name, known)).encode())
        return digest.hexdigest()[:32]

    @cached_property
    def key(self) -> int:
        text = f"{self.seed} {self.n} {self._values_key}"
        return int(hashlib.sha256(text.encode()).hexdigest()[:32], 16)

    @property
    def block(self) -> int:
        """How many replicates one generator draws."""
        most = _JOINT_BLOCK_REPLICATES if isinstance(self.model, JointModel) else _BLOCK_REPLICATES
        return min(max(_BLOCK_OBSERVATIONS // self.n, 1), most)

    def samples(self, start: int, stop: int) -> Samples:
        """The data of the replicates from `start` up to, but without, `stop`."""
        parts = []
        for low, high in within_blocks(start, stop, self.block):
            index, first = divmod(low, self.block)
            drawn = self._draw(_BLOCK_STREAM, index, self.block)
            whole = high - low == self.block
            parts.append(drawn if whole else drawn.take(slice(first, first + high - low)))
        return Samples.join(parts)

    def witness(self) -> list[float]:
        """A few numbers that change if the model's sampler or its density does."""
        sample = self._draw(_WITNESS_STREAM, 0, 1)
        numbers = sample.numbers(8)
        if not np.array_equal(numbers, self._draw(_WITNESS_STREAM, 0, 1).numbers(8), True):
            raise InputError(
                f"The sampler of {self.model.name} gave different data from the same seed, so no "
                "result could be reproduced. Draw from its `rng` argument alone, as in "
                "rng.normal(size=size) or scipy.stats.norm.rvs(size=size, random_state=rng)."
            )
        loglik = self.model.likelihood(sample).value(self.theta[:, None])
        other = self._draw(_WITNESS_STREAM, 1, 1)
        if (
            len(np.unique(numbers)) >= 6  # A few values can recur by chance.
            and np.array_equal(numbers, other.numbers(8))
            and loglik == self.model.likelihood(other).value(self.theta[:, None])
        ):
            raise InputError(
                f"The sampler of {self.model.name} gave the same data from different seeds, so "
                "replicates would repeat. Draw from its `rng` argument, not from a generator with "
                "a seed of its own."
            )
        return [*numbers[0].tolist(), float(loglik[0])]

    def _draw(self, stream: int, index: int, count: int) -> Samples:
        seeds = np.random.SeedSequence(self.key, spawn_key=(stream, index))
        rng = np.random.Generator(np.random.SFC64(seeds))
        return self.model.draw(rng, self.theta, count, self.n)


def within_blocks(start: int, stop: int, block: int) -> Iterator[tuple[int, int]]:
    """The range from `start` to `stop`, cut at the multiples of `block`."""
    for edge in range(start - start % block, stop, block):
        yield max(edge, start), min(edge + block, stop)


def checksums(samples: Samples) -> Floats:
    """A weighted sum of a few observations of each sample. Unlike a hash, it survives rounding."""
    count = len(_CHECKSUM_WEIGHTS)
    numbers = np.abs(samples.numbers(count)[:, :count])
    return numbers @ _CHECKSUM_WEIGHTS[: numbers.shape[1]]


def same_witness(one: list[float], other: list[float]) -> bool:
    """Whether two witnesses agree, up to the last digits, in which processors differ."""
    return len(one) == len(other) and np.allclose(one, other, rtol=1e-9, atol=0, equal_nan=True)
