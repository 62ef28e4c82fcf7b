"""Holds the training loop that all networks share. It carries on from where it was stopped."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

SAVE_EVERY = 100
WARM_UP = 50


@dataclass(frozen=True)
class Run:
    """The training of one network, whose progress is saved at `path`."""

    path: Path
    steps: int
    seed: int

    def fit(self, network: nn.Module, loss_of: Callable[[np.random.Generator], Tensor], rate: float) -> None:
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        # On networks this small, SOAP needs far fewer steps than Adam.
        optimizer = SOAP(weights, rate, weight_decay=0, precondition_frequency=20, max_precondition_dim=256)
        done = 0
        if self.path.exists():
            saved = torch.load(self.path)
            network.load_state_dict(saved["network"])
            optimizer.load_state_dict(saved["optimizer"])
            done = saved["step"]
        losses = []
        began = time.process_time()
        for step in range(done + 1, self.steps + 1):
            # The step is the seed, so a run that was stopped sees the same batches.
            random = np.random.default_rng([self.seed, step])
            torch.manual_seed(random.integers(2**32))
            optimizer.param_groups[0]["lr"] = rate * min(1, step / WARM_UP, 2 * (1 - step / self.steps))
            optimizer.zero_grad()
            loss = loss_of(random)
            loss.backward()
            nn.utils.clip_grad_norm_(weights, 1, error_if_nonfinite=True)
            optimizer.step()
            losses.append(loss.item())
            if step % SAVE_EVERY == 0 or step == self.steps:
                partial = self.path.with_suffix(".partial")
                state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                torch.save(state, partial)
                partial.replace(self.path)
                progress = f"{step}/{self.steps}, {time.process_time() - began:.0f} s"
                print(f"{self.path.stem} {progress}: loss {np.mean(losses):.4f}", flush=True)
                losses = []
        network.eval()
