"""The calls that SIP has announced, and which of them a stream belongs to."""

import math
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from whosevoice.media.voip.formats import Formats
from whosevoice.media.voip.recent import Recent
from whosevoice.media.voip.rtp import Endpoint
from whosevoice.media.voip.sdp import MAX_MEDIA, Encryption, Media
from whosevoice.media.voip.sip import Message

_REMEMBERED_BYTES = 64 << 20  # some 25,000 calls; a stream keeps its own call alive


@dataclass(eq=False, slots=True, weakref_slot=True)
class Call:
    call_id: str
    from_: str | None
    to: str | None
    opened: float = -math.inf
    """When its first INVITE came, if that was seen."""
    revision: int = 0
    """Rises with every description, across all calls."""
    is_answered: bool = False
    is_over: bool = False
    media: dict[Endpoint, Media] = field(default_factory=dict)

    def joins(self, source: Endpoint, destination: Endpoint) -> bool:
        return source in self.media and destination in self.media

    def describe(self, source: Endpoint, destination: Endpoint) -> tuple[Formats, bool]:
        """A stream's formats, and whether it is encrypted. The receiver's type numbers prevail."""
        sides = [self.media[end] for end in (source, destination) if end in self.media]
        formats = {number: format_ for side in sides for number, format_ in side.formats.items()}
        weakest = min((side.encryption for side in sides), default=Encryption.NONE)
        return formats, weakest == Encryption.REQUIRED or (weakest == Encryption.OFFERED and len(sides) == 2)


class Calls:
    def __init__(self) -> None:
        self._recent: Recent[Call] = Recent(_REMEMBERED_BYTES)
        self._by_id: WeakValueDictionary[str, Call] = WeakValueDictionary()
        self._by_endpoint: WeakValueDictionary[Endpoint, Call] = WeakValueDictionary()
        self._revision = 0

    def hear(self, message: Message, arrival: float) -> Call:
        """Take note of a message, and give the call that it concerns."""
        call = self._by_id.get(message.call_id)
        if call is None:
            call = self._by_id[message.call_id] = Call(message.call_id, message.from_, message.to)
        if message.opens_call and (call.is_over or not call.media):
            call.opened, call.is_over, call.is_answered = arrival, False, False
        elif message.method == "BYE":
            call.is_over = True
        elif message.method == "INVITE" and (message.status or 0) >= 200 and not call.is_answered:
            call.is_answered = (message.status or 0) < 300
            # With no opening INVITE in sight, a refusal may be of a re-INVITE, and the call goes on.
            call.is_over = not call.is_answered and call.opened > -math.inf

        for endpoint, media in message.media.items():
            if earlier := call.media.pop(endpoint, None):  # packets of the earlier formats may be in flight
                media = Media({**earlier.formats, **media.formats}, media.encryption)
            call.media[endpoint], self._by_endpoint[endpoint] = media, call
            call.revision = self._revision = self._revision + 1
        for endpoint in list(call.media)[: -2 * MAX_MEDIA]:
            del call.media[endpoint]
            if self._by_endpoint.get(endpoint) is call:
                del self._by_endpoint[endpoint]

        self._recent.pop(call)
        self._recent.put(call, call, 800 + sum(600 + 100 * len(media.formats) for media in call.media.values()))
        return call

    def find(self, source: Endpoint, destination: Endpoint) -> Call | None:
        """The call in progress that names both ends of a stream, or else the latest to name either."""
        if not self._revision:
            return None
        named = self._by_endpoint.get(source), self._by_endpoint.get(destination)
        return max(
            (call for call in named if call and not call.is_over),
            key=lambda call: (call.joins(source, destination), call.revision),
            default=None,
        )
