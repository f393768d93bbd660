"""Teach a language model to add or multiply, with LoRA on every linear map of its layers.

The embeddings stay frozen, and the loss is plain cross-entropy over the whole vocabulary. Nothing
here suggests waves to the model.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
lazy import peft

from grok_core.arguments import user_path
from grok_core.devices import require_device, tuned_cpu
from grok_core.errors import GrokError, NeedsArgument
from grok_core.lm import adapter_folder
from grok_core.lm.adapter_folder import RECORD_FILE, FinetuneRecord, FinetuneSettings
from grok_core.lm.download import OnDownload
from grok_core.lm.hub import Source
from grok_core.lm.model import LanguageModel, OnProgress, load_model, require_problems
from grok_core.lm.model_names import ModelName
from grok_core.lm.muon import Muon
from grok_core.lm.problems import PHRASINGS, Problems, pairs_in
from grok_core.storage.folder import claimed

_SUMS_PER_A = 6  # they share the tokens up to b. More would be faster, but make a batch less varied
_WARM_UP_STEPS = 20
_DECAYING_SHARE = 0.7  # the last part of the run, in which the learning rate falls to zero
_SECONDS_PER_SAVE = 60
_RECENT_STEPS = 25


@dataclass(frozen=True)
class FinetuneProgress:
    step: int
    steps: int
    seconds: float
    loss: float  # over the last few batches
    accuracy: float
    tested: float = 0.0  # the share of the test split that is done, after the last step


@torch.inference_mode(False)  # which also turns gradients on
def finetune(
    settings: FinetuneSettings,
    folder: str | Path,
    resume: bool = False,
    device: str = "cpu",
    on_progress: Callable[[FinetuneProgress], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
    on_download: OnDownload | None = None,
) -> FinetuneRecord:
    """Train an adapter in `folder`. A run that is stopped and resumed ends as one that was not."""
    if not isinstance(settings, FinetuneSettings):
        raise GrokError(f"The settings must be FinetuneSettings, not a {type(settings).__name__}.")
    folder = user_path(folder)
    require_device(device)
    source = Source.find(settings.model)
    if source.is_adapter:
        raise GrokError(f"{settings.model} is an adapter. Fine-tune its base, or resume its run.")
    if not source.on_hub:  # so that the adapter finds its base from any working folder
        settings = replace(settings, model=str(source.folder.resolve()))

    with claimed(folder, RECORD_FILE), tuned_cpu():
        record = _record_to_continue(folder, settings, resume)
        if record.finished:
            return record
        student = _Student(
            load_model(settings.model, settings.operation, device, on_download), settings
        )
        if record.steps or (folder / adapter_folder.STATE_FILE).exists():
            student.restore(adapter_folder.read_state(folder))
        adapter_folder.write_record(folder, record)

        saved_at = time.monotonic()
        while student.step < settings.steps and not should_stop():
            student.advance()
            on_progress(student.progress())
            if time.monotonic() > saved_at + _SECONDS_PER_SAVE:
                student.save(folder)
                saved_at = time.monotonic()
        record = student.save(folder)
        if student.step < settings.steps:
            return record

        last = student.progress()
        del student
        # Measured on the adapter as stored, in 16 bits.
        model = load_model(folder, device=device)
        test, rows = model.problems("test"), []
        for start in range(0, len(test), 2048):
            if should_stop():
                return record
            rows.append(answered_right(model, test[start : start + 2048]))
            on_progress(replace(last, tested=min(1, (start + 2048) / len(test))))
        by_phrasing = torch.cat(rows).view(len(PHRASINGS[settings.operation]), -1)
        record = replace(record, test_accuracies=tuple(by_phrasing.double().mean(1).tolist()))
        adapter_folder.write_record(folder, record)
        return record


@torch.no_grad()
def answered_right(
    model: LanguageModel, problems: Problems, on_progress: OnProgress | None = None
) -> Tensor:
    """[problem]: whether greedy decoding, over the whole vocabulary, writes the whole answer."""
    require_problems(model, problems)
    right = torch.ones(len(problems), dtype=torch.bool)
    for logits, wanted, owners in _predictions(model, problems, on_progress):
        right[owners[(logits.argmax(-1) != wanted).cpu()]] = False
    return right


def _predictions(
    model: LanguageModel, problems: Problems, on_progress: OnProgress | None = None
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each token of each answer: the logits before it, the token, and its problem."""
    written = [model.written[answer] for answer in problems.answers.tolist()]
    texts = [p + answer[:-1] for p, answer in zip(model.encode(problems), written, strict=True)]
    head = model.anatomy.network.get_output_embeddings()
    for tree in model.trees(texts, on_progress=on_progress):
        rows = [
            (node, token, index)
            for index, (end,) in zip(tree.prompts, tree.ends, strict=True)
            for node, token in zip(tree.paths[end][::-1], written[index][::-1], strict=False)
        ]
        nodes, tokens, owners = torch.tensor(rows).T
        logits = head(model.anatomy.normed(tree)[nodes])
        yield logits, tokens.to(logits.device), owners


def _record_to_continue(folder: Path, settings: FinetuneSettings, resume: bool) -> FinetuneRecord:
    record = adapter_folder.read_record(folder)
    if record is None:
        return FinetuneRecord(settings)
    if not resume:
        raise NeedsArgument(
            f"{folder} already holds a run. Choose another folder, or go on with that run.",
            "resume",
            True,
        )
    for name, own in asdict(record.settings).items():
        if getattr(settings, name) != own:
            raise GrokError(f"The run in {folder} has {name} {own}, and a resumed run keeps that.")
    return record


class _Student:
    def __init__(self, model: LanguageModel, settings: FinetuneSettings) -> None:
        self.model, self.settings = model, settings
        config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.rank,
            lora_alpha=settings.rank,
            target_modules="all-linear",
        )
        with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
            torch.manual_seed(settings.seed)  # peft draws from the global generator
            self.adapted = peft.get_peft_model(model.anatomy.network, config).eval()
        self.optimizer = Muon([p for p in self.adapted.parameters() if p.requires_grad])
        self.log = torch.zeros(0, 3, dtype=torch.float32)  # [step]: loss, accuracy, seconds

    @property
    def step(self) -> int:
        return len(self.log)

    def advance(self) -> None:
        started, batch = time.monotonic(), self._batch()
        total, right = 0.0, torch.ones(len(batch))
        for logits, wanted, owners in _predictions(self.model, batch):
            loss = F.cross_entropy(logits, wanted, reduction="sum") / len(batch)
            loss.backward()
            total += loss.item()
            right[owners[(logits.argmax(-1) != wanted).cpu()]] = 0
        size = torch.nn.utils.clip_grad_norm_(self.optimizer.matrices, 1.0)
        if not math.isfinite(total + size.item()):
            raise GrokError(f"Training diverged at step {self.step:,}. Try a lower learning rate.")
        left = 1 - self.step / self.settings.steps
        rate = min(1, (self.step + 1) / _WARM_UP_STEPS, left / _DECAYING_SHARE)
        self.optimizer.step(self.settings.lr * rate)
        row = [total, right.mean().item(), time.monotonic() - started]
        self.log = torch.cat([self.log, self.log.new_tensor([row])])

    def _batch(self) -> Problems:
        """It depends only on the seed and the step."""
        settings, size = self.settings, self.model.largest_operand + 1
        generator = torch.Generator().manual_seed(settings.seed * 10**6 + self.step)
        groups = math.ceil(settings.batch / _SUMS_PER_A)
        a = torch.randint(size, (groups,), generator=generator)
        allowed = pairs_in(settings.operation, "train")[a, :size].float()
        b = torch.multinomial(allowed, _SUMS_PER_A, replacement=True, generator=generator)
        phrasing = (torch.arange(groups) + groups * self.step) % len(PHRASINGS[settings.operation])
        a, phrasing = (column.repeat_interleave(_SUMS_PER_A) for column in (a, phrasing))
        return Problems(settings.operation, a, b.flatten(), phrasing)[: settings.batch]

    def progress(self) -> FinetuneProgress:
        loss, accuracy, _ = self.log[-_RECENT_STEPS:].mean(0).tolist()
        seconds = self.log[:, 2].sum().item()
        return FinetuneProgress(self.step, self.settings.steps, seconds, loss, accuracy)

    def _tensors(self) -> dict[str, Tensor]:
        kinds = {"matrix": self.optimizer.matrices, "momentum": self.optimizer.momenta}
        names = [name for name, p in self.adapted.named_parameters() if p.requires_grad]
        return {
            f"{kind}.{name}": tensor.detach()
            for kind, tensors in kinds.items()
            for name, tensor in zip(names, tensors, strict=True)
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._tensors().items():
            if "log" not in state or name not in state or state[name].shape != tensor.shape:
                raise GrokError(f"The run cannot be resumed: it does not fit {self.model.name}.")
            tensor.copy_(state[name])
        self.log = state["log"]

    def save(self, folder: Path) -> FinetuneRecord:
        record = FinetuneRecord(self.settings, self.step, round(self.progress().seconds, 1))
        config = self.adapted.peft_config["default"].to_dict()
        base = ModelName.parse(self.settings.model)
        config |= {"base_model_name_or_path": base.name, "revision": base.revision}
        config |= {"inference_mode": True}
        adapter = peft.get_peft_model_state_dict(self.adapted, save_embedding_layers=False)
        adapter_folder.save(folder, record, {**self._tensors(), "log": self.log}, adapter, config)
        return record
