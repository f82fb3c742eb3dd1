"""Seeding, the optimizer, and the training loop that all methods share."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from torch.optim.adam import adam

_TORCH_STATE_LOCK = threading.RLock()
_get_thread_controller = cache(ThreadpoolController)


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed torch and limit it and BLAS to one thread, then restore the caller's state.

    The order of a parallel sum depends on the thread count, and would change the results.
    """
    # Reading a GPU's random state would initialize CUDA, so it is saved only if CUDA is already in use.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with _TORCH_STATE_LOCK, torch.random.fork_rng(devices=gpus):
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        try:
            with _get_thread_controller().limit(limits=1):
                yield
        finally:
            torch.set_num_threads(thread_count)


class FusedAdamW:
    """AdamW on torch's fused kernel. `torch.optim.AdamW` imports the compiler, which takes a second."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float = 0.01, weight_decay: float = 0.0
    ) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.state = {
            parameter: (torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameter in parameters
        }

    def step(self, loss: Tensor) -> None:
        """Differentiate `loss` with respect to this optimizer's parameters only, and update them."""
        gradients = torch.autograd.grad(loss, list(self.state), allow_unused=True)
        updates = [
            (parameter, gradient.contiguous(), *state)
            for (parameter, state), gradient in zip(self.state.items(), gradients, strict=True)
            if gradient is not None
        ]
        params, grads, exp_avgs, exp_avg_sqs, steps = map(list, zip(*updates, strict=True))
        with torch.no_grad():
            adam(
                *(params, grads, exp_avgs, exp_avg_sqs, [], steps),
                fused=True,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=self.learning_rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )


@dataclass(frozen=True)
class Schedule:
    """The optimizer and early stopping settings of one training stage.

    Attributes
    ----------
    steps
        The maximum number of steps.
    learning_rate, weight_decay
        As for AdamW.
    decay_fraction
        The final fraction of `steps` over which the learning rate falls linearly to 0.
    validation_interval, first_validation_step
        How often, and from which step, the validation loss is evaluated.
    early_stopping_steps
        Training stops after this many steps with no lower validation loss.
    """

    steps: int = 150
    learning_rate: float = 0.02
    weight_decay: float = 0.05
    decay_fraction: float = 0.5
    validation_interval: int = 5
    first_validation_step: int = 0
    early_stopping_steps: int = 50

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate at the zero-based `step`."""
        return self.learning_rate * min(1, (1 - step / self.steps) / self.decay_fraction)


def train(
    network: nn.Module,
    training_loss: Callable[[int], Tensor],
    validation_loss: Callable[[], Tensor] | None,
    schedule: Schedule,
    report: Callable[[float], None],
) -> None:
    """Train `network` in place, and leave it in evaluation mode at its best checkpoint.

    Parameters
    ----------
    network
        The module whose parameters are optimized.
    training_loss
        Called with the step index. It may also update an adversary with its own optimizer.
    validation_loss
        Selects the checkpoint, and stops training early. If None, the last step is the checkpoint.
    schedule
        The number of steps and the learning rate.
    report
        Called before each step with the completed fraction. See `Task.reporter`.
    """
    optimizer = FusedAdamW(network.parameters(), weight_decay=schedule.weight_decay)
    best_loss, best_step, best_state = float("inf"), schedule.first_validation_step, None
    for step in range(schedule.steps):
        report(step / schedule.steps)
        network.train()
        optimizer.learning_rate = schedule.get_learning_rate(step)
        optimizer.step(training_loss(step))
        if (
            validation_loss is None
            or step < schedule.first_validation_step
            or (step + 1) % schedule.validation_interval
        ):
            continue
        network.eval()
        with torch.no_grad():
            loss = float(validation_loss())
        if loss < best_loss:
            best_loss, best_step = loss, step
            best_state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        elif step - best_step >= schedule.early_stopping_steps:
            break
    if best_state is not None:
        network.load_state_dict(best_state)
    network.eval()
