"""Rules for the untrusted pickles in both formats of `torch.save`.

The messages here complete "FILE cannot be opened: ...".
"""

import pickletools
import re
from typing import IO

from grok_core.errors import GrokError

DAMAGED = "it is cut short or damaged, or is no PyTorch or safetensors checkpoint"
_DEEPEST_TUPLE = 100

# Config classes live in a different module in every version. The others hold no weights.
_STOOD_IN_FOR = re.compile(
    r".*Config|argparse\.Namespace|numpy\..*(ndarray|_reconstruct)"
    r"|torch\._utils\._rebuild_nested_tensor"
)


class StandIn:
    """Takes the place of a pickled object, and keeps its attributes as plain data."""

    attributes: object = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.attributes = state


def has_stand_in(name: str) -> bool:
    return _STOOD_IN_FOR.fullmatch(name) is not None


def unsafe_object_error(name: str) -> GrokError:
    return GrokError(
        f"it holds pickled Python objects ({name[:80]}), which are not loaded "
        "because they can run code. Save model.state_dict() instead"
    )


def size_error(megabytes: int) -> GrokError:
    return GrokError(f"it holds over {megabytes:,} MB that is not tensors")


def require_shallow(file: IO[bytes]) -> None:
    """Read one pickle without building it, and refuse tuples that are nested too deeply.

    Python hashes a tuple by unguarded recursion, so a deep one as a key would end the process.
    """
    stacks: list[list[int]] = [[]]  # each object's depth, with a new stack from each mark on
    memo: dict[object, int] = {}
    for opcode, argument, _ in pickletools.genops(file):
        name, taken = opcode.name, opcode.stack_before
        if name == "MARK":
            stacks.append([])
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stacks[-1][-1]
        elif name.endswith("GET"):
            stacks[-1].append(memo[argument])
        else:
            count, depth = len(taken), 0
            if pickletools.markobject in taken:
                count, depth = taken.index(pickletools.markobject), max(stacks.pop(), default=0)
            for _ in range(count):
                depth = max(depth, stacks[-1].pop())
            depth += name.startswith(("TUPLE", "FROZENSET"))
            if depth > _DEEPEST_TUPLE:
                raise GrokError(f"its data is nested more than {_DEEPEST_TUPLE} levels deep")
            stacks[-1] += [depth] * len(opcode.stack_after)
