"""Read a model's URL on the Hugging Face hub as its name and revision. No URL is ever fetched."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

lazy from huggingface_hub import constants

from grok_core.arguments import user_path
from grok_core.errors import GrokError

_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_OTHER_SECTIONS = {"blog", "collections", "datasets", "docs", "models", "papers", "spaces"}
# Older models, such as gpt2, have no owner in their name.
_PATH = re.compile(
    r"(?P<name>\w[\w.-]*(/\w[\w.-]*)?)"
    r"(/(?P<view>tree|commits?|blob|resolve|raw)/(?P<revision>refs/[^/]+/[^/]+|[^/]+)"
    r"(/(?P<inner>.+))?)?",
    re.ASCII,
)
_FILE_VIEWS = ("blob", "resolve", "raw")
_EXAMPLE = "https://huggingface.co/openai-community/gpt2"


@dataclass(frozen=True)
class ModelName:
    """A folder or a model on the hub. As text it is a URL only where a name would say less."""

    name: str
    revision: str | None = None
    from_url: bool = False  # then a folder of the same name is not meant

    @classmethod
    def parse(cls, given: str | Path) -> ModelName:
        """Read a URL of the hub, and refuse any other URL. Names and folders stay as they are."""
        path, text = user_path(given), str(given).strip()
        if _SCHEME.match(text):
            return cls._of_url(text)
        if text.partition("/")[0].lower() in _HOSTS and not path.is_dir():
            return cls._of_url(f"https://{text}")
        return cls(str(given))

    @classmethod
    def _of_url(cls, text: str) -> ModelName:
        path, query = _hub_path_and_query(text)
        found = _PATH.fullmatch(path.removesuffix(".git"))
        if not found or path.partition("/")[0] in _OTHER_SECTIONS or "revision" in parse_qs(query):
            raise GrokError(
                f"That URL is not the page of a model. It should look like {_EXAMPLE}, "
                "with /tree/REVISION at its end if you want a revision."
            )
        if (inner := found["inner"]) and ("/" in inner or found["view"] not in _FILE_VIEWS):
            raise GrokError(
                f"That URL points into a folder of {found['name']}, and only the model at the top "
                "of a repository can be opened. In a revision's name, write / as %2F."
            )
        revision = unquote(found["revision"] or "main")
        return cls(found["name"], None if revision == "main" else revision, from_url=True)

    def __str__(self) -> str:
        url = f"https://{_HOSTS[0]}/{self.name}"
        if self.revision is not None:
            return f"{url}/tree/{quote(self.revision, safe='')}"
        return url if self.from_url and Path(self.name).is_dir() else self.name


def model_name(given: str | Path) -> str:
    """Return the one spelling that a model's name and all of its URLs share."""
    return str(ModelName.parse(given))


def _hub_path_and_query(text: str) -> tuple[str, str]:
    """Split a URL of the hub, or of the mirror that HF_ENDPOINT names."""
    try:
        url = urlsplit(text)
    except ValueError as error:
        raise GrokError(f"That URL cannot be read. It should look like {_EXAMPLE}.") from error
    if url.scheme in ("http", "https") and url.hostname in _HOSTS:
        return url.path.strip("/"), url.query
    mirror = urlsplit(f"{constants.ENDPOINT.rstrip('/')}/")
    if url[:2] == mirror[:2] and url.path.startswith(mirror.path):  # the same scheme and host
        return url.path.removeprefix(mirror.path).strip("/"), url.query
    # The message leaves out the rest of the URL, which may hold a password.
    raise GrokError(
        f"Models are opened only from {_HOSTS[0]} or from a folder, and not from "
        f"{url.scheme}://{url.hostname or ''}. Download the model, and give its folder."
    )
