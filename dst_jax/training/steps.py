"""The compiled, sharded optimiser step."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from dst_jax.bounds import PartShare, Positive
from dst_jax.networks.layers import Mode
from dst_jax.networks.weights import Weights
from dst_jax.packing import Streams
from dst_jax.training.optimizers import Adafactor, Optimizer
from dst_jax.training.sharding import Partitioning, shard_rows, weight_sharding

Loss = Callable[[Weights, Streams, Mode], tuple[Array, Array]]


@dataclass(frozen=True)
class Learning:
    """How batches change the weights."""

    optimizer: Optimizer = field(default_factory=Adafactor)
    accumulate: Positive = 1  # batches to a step
    dropout: PartShare = 0.0
    dtype: str = "float32"  # of activations; weights stay in float32
    frozen: Sequence[str] = ()  # regular expressions for whole weight names
    average_decay: PartShare = 0.0  # if set, a moving average of the weights is what is evaluated and kept


@dataclass(frozen=True)
class Devices:
    """How the work is laid out. It changes results only by rounding, so a run may resume with other values."""

    partitioning: Partitioning = field(default_factory=Partitioning)
    remat: bool = False


class TrainState(NamedTuple):
    weights: Weights  # those that learn
    optimizer: Any
    average: Weights


class Stepper:
    def __init__(
        self,
        loss: Loss,
        weights: Weights,
        axes: dict[str, tuple[str, ...]],
        learning: Learning,
        devices: Devices,
        *,
        steps: int,
        seed: int,
    ) -> None:
        Mode(learning.dtype)  # refuses an unusable dtype now
        self._loss, self._learning, self._remat, self._seed = loss, learning, devices.remat, seed
        self._optimizer = learning.optimizer.build(steps)
        self._mesh = devices.partitioning.mesh()
        self._shapes = {name: weight.shape for name, weight in weights.items()}
        self._shardings = {name: weight_sharding(self._mesh, axes[name], self._shapes[name]) for name in weights}
        frozen = {name for name in weights if any(re.fullmatch(pattern, name) for pattern in learning.frozen)}
        self._frozen = {name: jax.device_put(weights[name], self._shardings[name]) for name in frozen}
        learned = {name: jax.device_put(weights[name], self._shardings[name]) for name in weights.keys() - frozen}

        layout = jax.tree.map_with_path(self._sharding, jax.eval_shape(self._start, learned))
        replicated = NamedSharding(self._mesh, PartitionSpec())
        self.state: TrainState = jax.jit(self._start, out_shardings=layout)(learned)
        self._gradient = jax.jit(self._differentiate, out_shardings=(replicated, replicated, layout.weights))
        self._add = jax.jit(lambda total, more: jax.tree.map(jnp.add, total, more), donate_argnums=0)
        self._update = jax.jit(self._apply, out_shardings=(layout, replicated), donate_argnums=0)

    def step(self, number: int, batches: Sequence[Streams]) -> dict[str, Array]:
        """Takes step `number`, counted from 0. The figures that it returns may still be being computed."""
        total = None
        for index, batch in enumerate(batches):
            sharded = jax.tree.map(lambda array: shard_rows(self._mesh, array), batch)
            more = self._gradient(self.state.weights, self._frozen, sharded, number * len(batches) + index)
            total = more if total is None else self._add(total, more)
        self.state, figures = self._update(self.state, total, number)
        return figures

    def weights(self) -> Weights:
        """Those to evaluate and keep."""
        return self._frozen | (self.state.average or self.state.weights)

    def _start(self, weights: Weights) -> TrainState:
        return TrainState(weights, self._optimizer.init(weights), weights if self._learning.average_decay else {})

    def _sharding(self, path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> NamedSharding:
        """Whatever has a weight's name and shape, such as its momentum, lies where the weight does."""
        name = getattr(path[-1], "key", "")
        alike = self._shapes.get(name) == leaf.shape
        return self._shardings[name] if alike else NamedSharding(self._mesh, PartitionSpec())

    def _differentiate(
        self, weights: Weights, frozen: Weights, batch: Streams, number: Array
    ) -> tuple[Array, Array, Weights]:
        key = jax.random.fold_in(jax.random.key(self._seed), number)
        mode = Mode(self._learning.dtype, self._learning.dropout, self._remat, key)
        (loss, count), gradient = jax.value_and_grad(lambda w: self._loss(frozen | w, batch, mode), has_aux=True)(
            weights
        )
        return loss, count, gradient

    def _apply(
        self, state: TrainState, total: tuple[Array, Array, Weights], number: Array
    ) -> tuple[TrainState, dict[str, Array]]:
        loss, count, gradient = total
        count = jnp.maximum(count, 1)
        gradient = jax.tree.map(lambda summed: summed / count, gradient)
        updates, optimizer = self._optimizer.update(gradient, state.optimizer, state.weights)
        weights: Any = optax.apply_updates(state.weights, updates)
        decay = jnp.minimum(self._learning.average_decay, number / (number + 10))  # early weights are soon forgotten
        average = {name: decay * old + (1 - decay) * weights[name] for name, old in state.average.items()}
        return TrainState(weights, optimizer, average), {
            "loss": loss / count,
            "gradient_norm": optax.tree.norm(gradient),
        }
