"""Searches that draw subsets at random."""

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.score_cache import ScoreCache, ScoredSubset, Subset
from hypermargin.selection.searches.base import Search


class RandomSequential(Search):
    """Random restarts: improve random subsets by forward and then backward steps.

    Parameters
    ----------
    restarts : int, default=10
        The number of random initial subsets.
    """

    def __init__(self, restarts: int = 10) -> None:
        self.restarts = restarts

    def check(self, criterion: Criterion) -> None:
        self._check_counts(restarts=1)

    def count(self, n_features: int, sizes: range) -> int:
        return min(self.restarts * n_features * (sizes[-1] + 1), 2**n_features)

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        for _ in range(self.restarts):
            size = int(rng.choice(sizes))
            current = score_cache.evaluate_subset(
                _to_subset(_draw_mask(len(score_cache.full_set), size, rng))
            )
            while (improved := _improve_subset(score_cache, current, sizes)).score > current.score:
                current = improved
        _shrink_best_subset(score_cache, sizes)


def _improve_subset(cache: ScoreCache, current: ScoredSubset, sizes: range) -> ScoredSubset:
    """Step forward, then backward, while the score improves, and end at a size in `sizes`."""
    if current.subset != cache.full_set:
        current = cache.add_best(current.subset)
    while len(current.subset) < sizes[-1]:
        if (larger := cache.add_best(current.subset)).score <= current.score:
            break
        current = larger
    while len(current.subset) > sizes[0]:
        smaller = cache.remove_worst(current.subset)
        if smaller.score < current.score and len(current.subset) in sizes:
            break
        current = smaller
    return current


class Genetic(Search):
    """A genetic algorithm on bit masks: tournament selection, one-point crossover and mutation.

    Parameters
    ----------
    population : int, default=60
        The number of subsets per generation, at least 2.
    generations : int, default=100
        The maximum number of generations.
    mutation : float, default=1.0
        The mean number of bits flipped per child.
    patience : int, default=15
        The number of consecutive generations without improvement after which the search stops.
    """

    def __init__(
        self,
        population: int = 60,
        generations: int = 100,
        mutation: float = 1.0,
        patience: int = 15,
    ) -> None:
        self.population = population
        self.generations = generations
        self.mutation = mutation
        self.patience = patience

    def check(self, criterion: Criterion) -> None:
        self._check_counts(population=2, generations=1, patience=1)
        if self.mutation < 0:
            raise InputError(f"Genetic's mutation is {self.mutation}. Give 0 or more.")

    def count(self, n_features: int, sizes: range) -> int:
        return min(self.population * self.generations, 2**n_features)

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        n_features = len(score_cache.full_set)
        masks = [_draw_mask(n_features, size, rng) for size in rng.choice(sizes, self.population)]
        best_fitness, stall_count = -np.inf, 0
        for _ in range(self.generations):
            fitness = np.array(score_cache.score([_to_subset(mask) for mask in masks]))
            stall_count = 0 if fitness.max() > best_fitness else stall_count + 1
            best_fitness = max(best_fitness, fitness.max())
            if stall_count >= self.patience:
                break
            children = [self._create_child(masks, fitness, rng) for _ in masks[1:]]
            masks = [
                masks[fitness.argmax()],
                *(_repair_mask(child, sizes, rng) for child in children),
            ]
        _shrink_best_subset(score_cache, sizes)

    def _create_child(
        self, masks: list[np.ndarray], fitness: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        tournaments = rng.integers(len(masks), size=(2, 3))
        first_parent, second_parent = (
            masks[indices[fitness[indices].argmax()]] for indices in tournaments
        )
        crossover_index = rng.integers(len(first_parent) + 1)
        child = np.concatenate([first_parent[:crossover_index], second_parent[crossover_index:]])
        return child ^ (rng.random(len(child)) < self.mutation / len(child))


def _shrink_best_subset(cache: ScoreCache, sizes: range) -> None:
    """Take backward steps from the best subset.

    Random draws cover the smaller sizes poorly, and the automatic size is chosen among those.
    """
    best_entries = [cache.best[size] for size in sizes if size in cache.best]
    for size in range(len(max(best_entries, key=lambda entry: entry.score).subset), sizes[0], -1):
        cache.remove_worst(cache.best[size].subset)


def _draw_mask(n_features: int, size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(n_features) < size


def _repair_mask(mask: np.ndarray, sizes: range, rng: np.random.Generator) -> np.ndarray:
    """Flip random bits of `mask` in place until its size is in `sizes`."""
    size = int(mask.sum())
    if excess := size - min(max(size, sizes[0]), sizes[-1]):
        flip_indices = rng.choice(np.flatnonzero(mask == (excess > 0)), abs(excess), replace=False)
        mask[flip_indices] = ~mask[flip_indices]
    return mask


def _to_subset(mask: np.ndarray) -> Subset:
    return frozenset(np.flatnonzero(mask).tolist())
