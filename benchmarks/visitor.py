"""A WebSocket client for Streamlit's protocol, which measures server time without browser rendering."""

import asyncio
import time
from dataclasses import dataclass, field

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.Element_pb2 import Element
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.asyncio.client import ClientConnection


@dataclass
class Visitor:
    """One session. `waits` holds each named step's latency in seconds."""

    socket: ClientConnection
    page: str = ""
    elements: list[Element] = field(default_factory=list)
    waits: list[tuple[str, float]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    poll: tuple[str, float] | None = None

    async def open_page(self, page: str, step: str) -> None:
        self.page = page
        await self._request_rerun(step)

    async def click_button(self, label: str, step: str, *widget_states: WidgetState) -> None:
        await self._request_rerun(
            step, WidgetState(id=self.get_widget_id("button", label), trigger_value=True), *widget_states
        )

    async def wait_for_training(self) -> None:
        """Poll as the browser does, until the page has no auto-rerun fragment."""
        while self.poll:
            fragment, interval = self.poll
            await asyncio.sleep(interval)
            await self._request_rerun("Progress update", fragment=fragment)

    def get_widget_id(self, kind: str, label: str) -> str:
        """Return the id of the widget of type `kind` with `label`."""
        return next(
            getattr(element, kind).id for element in self.elements if getattr(element, kind).label == label
        )

    async def _request_rerun(self, step: str, *widgets: WidgetState, fragment: str = "") -> None:
        request = BackMsg()
        request.rerun_script.page_name, request.rerun_script.fragment_id = self.page, fragment
        request.rerun_script.widget_states.widgets.extend(widgets)
        start = time.perf_counter()
        await self.socket.send(request.SerializeToString())
        while not self._handle_message(ForwardMsg.FromString(await self.socket.recv(decode=False))):
            pass
        self.waits.append((step, time.perf_counter() - start))

    def _handle_message(self, message: ForwardMsg) -> bool:
        """Update the session from `message`, and return whether the script has finished."""
        if message.HasField("navigation"):
            self.elements, self.poll = [], None
        elif message.HasField("auto_rerun"):
            self.poll = message.auto_rerun.fragment_id, message.auto_rerun.interval
        elif message.delta.HasField("new_element"):
            self.elements.append(element := message.delta.new_element)
            if element.HasField("exception") or element.alert.format == element.alert.ERROR:
                self.errors.append(f"{self.page}: {element.exception.message or element.alert.body}")
        return (
            message.HasField("script_finished")
            and message.script_finished != message.FINISHED_EARLY_FOR_RERUN
        )
