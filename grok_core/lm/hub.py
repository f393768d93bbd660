"""Models from the Hugging Face hub or from a folder. None of a model's own code is ever run.

transformers and peft take seconds to import, so they are imported lazily.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
lazy import peft
lazy import transformers
lazy from huggingface_hub import errors, snapshot_download
lazy from tqdm import tqdm
lazy from transformers.activations import NewGELUActivation
lazy from transformers.utils import logging

from grok_core.errors import GrokError
from grok_core.runs.catalogue import BUNDLED_RUNS

GPT2 = "openai-community/gpt2"
BUNDLED_ADAPTER = "gpt2-addition"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"

OnDownload = Callable[[int, int], None]  # bytes done and in all; it is called from other threads


class DownloadError(GrokError):
    """The hub cannot be reached, or it will not hand the model over."""


@dataclass(frozen=True)
class Source:
    """A model whose settings and tokenizer are at hand. Weights are fetched when asked for."""

    name: str
    folder: Path
    on_hub: bool
    on_download: OnDownload | None

    @classmethod
    def find(cls, name: str | Path, on_download: OnDownload | None = None) -> Source:
        name = str(name)
        bundled = name == BUNDLED_ADAPTER and not Path(name).is_dir()
        # Path.expanduser raises for an unknown user, and Path("") is the working folder.
        folder = BUNDLED_RUNS / name if bundled else Path(os.path.expanduser(name))  # noqa: PTH111
        if name and folder.is_dir():
            source = cls(name, folder, False, on_download)
        else:
            source = cls(name, _download(name, ["*.json", "*.txt", "*.model"]), True, on_download)
        if not source.is_adapter and not (source.folder / "config.json").is_file():
            raise GrokError(f"{name} is no model: it has no config.json and no {ADAPTER_CONFIG}.")
        return source

    @property
    def is_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).is_file()

    def base(self) -> Source:
        """The model that an adapter belongs to. Any other model is its own base."""
        if not self.is_adapter:
            return self
        with self.reading():
            name = json.loads((self.folder / ADAPTER_CONFIG).read_bytes())[
                "base_model_name_or_path"
            ]
        base = Source.find(name, self.on_download)
        if base.is_adapter:
            raise GrokError(f"The base of {self.name} is itself an adapter.")
        return base

    def config(self) -> Any:
        with self.reading():
            kind = json.loads((self.folder / "config.json").read_bytes()).get("model_type")
            if kind not in transformers.CONFIG_MAPPING:
                raise GrokError(
                    f"{self.name} is not supported: transformers does not know its type {kind!r}, "
                    "and a model's own code is never run."
                )
            return transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)

    def tokenizer(self) -> Any:
        config = self.config()
        with self.reading():
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.folder, config=config, trust_remote_code=False
            )
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # what missing files give
            raise GrokError(f"{self.name} has no tokenizer files.")
        return tokenizer

    def causal_network(self, device: str = "cpu") -> Any:
        """In float32, frozen, and without dropout. An adapter is added to its base's weights."""
        if self.is_adapter:
            self._fetch([ADAPTER_WEIGHTS])
            return self._merged_into(self.base().causal_network()).to(device)
        config = self.config()
        causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if not causal or (encoder and not getattr(config, "is_decoder", False)):
            raise GrokError(
                f"{self.name} is not supported: it is no causal language model. "
                "Only its number embeddings can be studied."
            )
        self._fetch(sorted(set(self._shards().values())) or [_WEIGHTS])
        with self.reading():
            network, loaded = transformers.AutoModelForCausalLM.from_pretrained(
                self.folder,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if loaded["missing_keys"]:  # transformers fills these with random numbers
            raise GrokError(f"{self.name} lacks the weights {min(loaded['missing_keys'])}.")
        for name, module in list(network.named_modules()):
            if isinstance(module, NewGELUActivation):  # the same function, in one pass for eight
                network.set_submodule(name, nn.GELU(approximate="tanh"))
        return network.requires_grad_(False).eval().to(device)

    def _merged_into(self, network: Any) -> Any:
        with self.reading(), torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
            adapted = peft.PeftModel.from_pretrained(network, self.folder, torch_device="cpu")
            needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
            with safe_open(self.folder / ADAPTER_WEIGHTS, framework="pt") as file:
                if missing := needed.keys() - file.keys():
                    raise GrokError(f"{self.name} lacks the weights {min(missing)}.")
            return adapted.merge_and_unload().requires_grad_(False).eval()

    def embedding_rows(self, tokens: Sequence[int]) -> Tensor:
        """Rows of the input embedding, read from the one file that holds it."""
        with self.reading(), torch.device("meta"):  # only names and shapes, no memory
            # Any other type would become torch's default for a moment, in every thread.
            outline = transformers.AutoModel.from_config(
                self.config(), dtype=torch.float32, trust_remote_code=False
            )
            table = outline.get_input_embeddings().weight
        every_name = outline.named_parameters(remove_duplicate=False)
        endings = tuple(name for name, weights in every_name if weights is table)

        def matching(names: Any) -> str:
            for name in sorted(names, key=len):
                if name.endswith(endings):
                    return str(name)
            raise GrokError(f"{self.name} is not supported: its files have no {endings[0]}.")

        shards = self._shards()
        file_name = shards[matching(shards)] if shards else _WEIGHTS
        self._fetch([file_name])
        with self.reading(), safe_open(self.folder / file_name, framework="pt") as file:
            rows = file.get_slice(matching(file.keys()))
            return torch.stack([rows[token] for token in tokens]).float()

    @contextmanager
    def reading(self, failure: str = "cannot be loaded") -> Iterator[None]:
        """The libraries report a damaged or unsuitable model with errors of every kind."""
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except GrokError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            raise GrokError(f"{self.name} {failure}: {cause}.") from error

    def _shards(self) -> dict[str, str]:
        """Each weight's file. Empty where there is only one."""
        if not (self.folder / _INDEX).is_file():
            return {}
        with self.reading():
            return dict(json.loads((self.folder / _INDEX).read_bytes())["weight_map"])

    def _fetch(self, files: list[str]) -> None:
        if self.on_hub and not all((self.folder / file).is_file() for file in files):
            _download(self.name, files, self.folder.name, self.on_download)
        for file in files:
            if not (self.folder / file).is_file():
                raise GrokError(f"{self.name} has no {file}. Only safetensors weights are read.")


def _download(
    name: str, patterns: list[str], commit: str | None = None, report: OnDownload | None = None
) -> Path:
    """The folder in the hub's cache. Without a connection, what is cached still serves."""

    class Reporter(tqdm):  # type: ignore[misc]
        done = 0  # the hub keeps two bars, for bytes received and for bytes written

        def display(self, *_: Any, **__: Any) -> None:
            if report and self.unit == "B" and self.total:
                Reporter.done = max(Reporter.done, int(self.n))
                report(Reporter.done, int(self.total))

        def close(self) -> None:
            self.disable = True

    try:
        return Path(
            snapshot_download(
                name,
                revision=commit,
                allow_patterns=patterns,
                ignore_patterns=["*/*"],
                tqdm_class=Reporter,
            )
        )
    except errors.GatedRepoError as error:
        raise DownloadError(
            f"{name} is gated. Accept its terms on huggingface.co, then run hf auth login."
        ) from error
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise GrokError(
            f"There is no folder and no public model on huggingface.co called {name!r}."
        ) from error
    except Exception as error:
        advice = "check the name, and the connection to huggingface.co"
        cause = getattr(error, "strerror", None) or advice  # such as a full disk
        raise DownloadError(f"{name} cannot be downloaded: {cause}.") from error
