"""Models from the Hugging Face hub or from a folder. None of a model's own code is ever run.

transformers and peft take seconds to import, so they are imported lazily.
"""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
lazy import transformers
lazy from transformers.activations import NewGELUActivation
lazy from transformers.utils import logging

from grok_core.arguments import user_path
from grok_core.errors import GrokError, one_line
from grok_core.lm.download import DownloadError as DownloadError
from grok_core.lm.download import OnDownload, download
from grok_core.lm.merging import adapter_shapes, merge_adapter
from grok_core.lm.model_names import ModelName
from grok_core.storage.catalogue import BUNDLED_RUNS

GPT2 = "openai-community/gpt2"
BUNDLED_ADAPTER = "gpt2-addition"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_QUIET = threading.RLock()


@dataclass(frozen=True)
class Source:
    """A model whose settings and tokenizer are at hand. Weights are fetched when asked for."""

    name: str
    folder: Path
    on_hub: bool
    on_download: OnDownload | None

    @classmethod
    def find(
        cls, name: str | Path, on_download: OnDownload | None = None, revision: str | None = None
    ) -> Source:
        """Find a folder, the bundled adapter or a model on the hub. Only that has revisions."""
        given = ModelName.parse(name)
        if revision and given.revision not in (None, revision):
            raise GrokError(f"{given} is asked for at another revision, {revision!r}.")
        folder, name, revision = user_path(given.name), given.name, revision or given.revision
        if given == ModelName(BUNDLED_ADAPTER) and not folder.is_dir():
            folder = BUNDLED_RUNS / name
        on_hub = given.from_url or not (name and folder.is_dir())  # Path("") is the working folder
        if on_hub:
            folder = download(name, ["*.json", "*.txt", "*.model"], revision)
        source = cls(name, folder, on_hub, on_download)
        if not source.is_adapter and not (source.folder / "config.json").is_file():
            raise GrokError(f"{name} is no model: it has no config.json and no {ADAPTER_CONFIG}.")
        return source

    @property
    def is_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).is_file()

    @cached_property
    def base(self) -> Source:
        """An adapter's model, at the revision that it names. Any other is its own base."""
        if not self.is_adapter:
            return self
        with self.reading():
            config = json.loads((self.folder / ADAPTER_CONFIG).read_bytes())
            name, revision = config.get("base_model_name_or_path"), config.get("revision")
        if not (name and isinstance(name, str)):
            raise GrokError(f"The {ADAPTER_CONFIG} of {self.name} names no base model.")
        base = Source.find(name, self.on_download, str(revision) if revision else None)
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
            weights_file, network = self._adapter_file(), self.base.causal_network()
            with self.reading():
                return merge_adapter(network, weights_file, self.name).to(device)
        config = self.config()
        if not _is_causal(config):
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

    def embedding_rows(self, tokens: Sequence[int]) -> Tensor:
        """Read rows of the input embedding from its one file, unless an adapter changes them."""
        config = self.base.config()
        with self.reading(), torch.device("meta"):  # only names and shapes, no memory
            # Any other type would become torch's default for a moment, in every thread.
            outline = transformers.AutoModel.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
            table = outline.get_input_embeddings().weight
        every_name = outline.named_parameters(remove_duplicate=False)
        endings = tuple(name for name, weights in every_name if weights is table)
        if not self.is_adapter:
            return self._stored_rows(endings, tokens)
        weights_file = self._adapter_file()
        with self.reading():
            adapted = {*key.split(".") for key in adapter_shapes(weights_file)}
        if adapted.isdisjoint(name.split(".")[-2] for name in endings):
            return self.base._stored_rows(endings, tokens)
        if not _is_causal(config):
            raise GrokError(
                f"{self.name} is not supported: it changes the embeddings of a model that is not "
                "causal. Merge it into its base, and open that."
            )
        return self.causal_network().get_input_embeddings().weight[list(tokens)]

    def _stored_rows(self, endings: tuple[str, ...], tokens: Sequence[int]) -> Tensor:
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
        try:
            with _quiet():
                yield
        except GrokError:
            raise
        except Exception as error:
            cause = one_line(error)
            raise GrokError(f"{self.name} {failure}: {cause}.") from error

    def _adapter_file(self) -> Path:
        self._fetch([ADAPTER_WEIGHTS])
        return self.folder / ADAPTER_WEIGHTS

    def _shards(self) -> dict[str, str]:
        """Each weight's file. Empty where there is only one."""
        if not (self.folder / _INDEX).is_file():
            return {}
        with self.reading():
            return dict(json.loads((self.folder / _INDEX).read_bytes())["weight_map"])

    def _fetch(self, files: list[str]) -> None:
        if self.on_hub and not all((self.folder / file).is_file() for file in files):
            download(self.name, files, self.folder.name, self.on_download)
        for file in files:
            if not (self.folder / file).is_file():
                raise GrokError(f"{self.name} has no {file}. Only safetensors weights are read.")


def _is_causal(config: Any) -> bool:
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return causal and (not encoder or getattr(config, "is_decoder", False))


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide transformers' warnings and progress bars, and then restore the caller's settings."""
    with _QUIET:
        level = logging.get_logger().level
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
        try:
            yield
        finally:
            logging.set_tqdm_hook(hook)
            logging.set_verbosity(level)
