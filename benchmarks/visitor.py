"""A visitor who speaks Streamlit's protocol as a tab does, so that thirty fit beside a server."""

import time
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import connect

_SECONDS = 600
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Visitor:
    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        self.url, self.query_string = url, ""
        self._connection = connect(
            f"ws{url.removeprefix('http')}/_stcore/stream",
            additional_headers={"Origin": url, **(headers or {})},
            max_size=None,
            proxy=None,
            ping_interval=None,
        )
        self._page = self._script = self._session = ""
        self._elements: dict[tuple[int, ...], Any] = {}
        self._timer: Any = None

    def __enter__(self) -> Self:
        self._socket = self._connection.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.__exit__(None, None, None)

    @property
    def choices(self) -> dict[str, str]:
        return dict(parse_qsl(self.query_string))

    def elements(self, kind: str) -> list[Any]:
        return [getattr(each, kind) for each in self._elements.values() if each.HasField(kind)]

    @property
    def text(self) -> str:
        bodies = [
            each.body for kind in ("markdown", "alert", "text") for each in self.elements(kind)
        ]
        return " ".join([*bodies, *(bar.text for bar in self.elements("progress"))])

    def widget(self, kind: str, label: str) -> Any:
        return next((each for each in self.elements(kind) if each.label == label), None)

    def open(self, page: str, **choices: object) -> None:
        self._page, self._script, self.query_string = page, "", urlencode(choices)
        self._rerun(from_history=True)  # an open tab takes over a URL only after Back or Forward

    def click(self, label: str, numbers: Mapping[str, float] | None = None) -> None:
        """`numbers` are typed first, into the inputs with those labels."""
        typed = [
            WidgetState(id=self.widget("number_input", name).id, double_value=value)
            for name, value in (numbers or {}).items()
        ]
        self._rerun(*typed, WidgetState(id=self.widget("button", label).id, trigger_value=True))

    def watch_until(self, done: Callable[[], object]) -> None:
        """Let the page update itself."""
        deadline = time.monotonic() + _SECONDS
        while not done():
            assert self._timer and time.monotonic() < deadline, f"it is stuck at: {self.text}"
            time.sleep(self._timer.interval)
            self._rerun(fragment=self._timer.fragment_id)

    def download(self, label: str) -> bytes:
        message = BackMsg()
        request = message.backend_operation_request
        request.request_id, request.session_id = label, self._session
        request.deferred_file.file_id = self.widget("download_button", label).deferred_file_id
        self._socket.send(message.SerializeToString())
        while not (reply := self._receive()).HasField("backend_operation_response"):
            pass
        response = reply.backend_operation_response
        assert not response.error_msg, response.error_msg
        time.sleep(0.3)  # a far-away browser's round trip
        with _DIRECT.open(self.url + response.deferred_file.url) as file:
            return file.read()

    def _rerun(self, *changes: WidgetState, fragment: str = "", from_history: bool = False) -> None:
        message = BackMsg()
        state = message.rerun_script
        state.page_name, state.query_string = self._page, self.query_string
        state.page_script_hash, state.is_history_navigation = self._script, from_history
        state.fragment_id, state.is_auto_rerun = fragment, bool(fragment)
        state.widget_states.widgets.extend(changes)
        self._socket.send(message.SerializeToString())
        while True:
            reply = self._receive()
            finished = reply.HasField("script_finished")
            if finished and reply.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                break
        errors = [alert for alert in self.elements("alert") if alert.format == Alert.ERROR]
        assert not (faults := errors + self.elements("exception")), faults

    def _receive(self) -> Any:
        reply: Any = ForwardMsg.FromString(self._socket.recv(_SECONDS, decode=False))
        match reply.WhichOneof("type"):
            case "new_session":
                self._session = reply.new_session.initialize.session_id or self._session
                if not reply.metadata.run.fragment_ids:
                    self._elements, self._timer = {}, None
            case "delta" if reply.delta.HasField("new_element"):
                self._elements[tuple(reply.metadata.delta_path)] = reply.delta.new_element
            case "page_info_changed":
                self.query_string = reply.page_info_changed.query_string
            case "navigation":
                self._script = reply.navigation.page_script_hash
            case "auto_rerun":
                self._timer = reply.auto_rerun
        return reply
