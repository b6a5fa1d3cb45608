"""What a traveller has seen."""

from dataclasses import dataclass, field
from uuid import UUID

REGION_METRES = 256


@dataclass
class Circuit:
    """One stay in one region, from being sent there until its DisableSimulator."""

    address: tuple[str, int]
    handle: int
    seed: str
    name: str = ""
    version: str = ""
    entered: bool = False
    closed: bool = False
    # A transit region takes its source's name, but has no owner.
    is_transit: bool = False
    # Objects go by ids local to the region: our avatar's, and each attachment's wearer and item.
    avatar: int | None = None
    attachments: dict[int, tuple[int, UUID]] = field(default_factory=dict)

    @property
    def cell(self) -> tuple[int, int]:
        x, y = divmod(self.handle, 1 << 32)
        return x // REGION_METRES, y // REGION_METRES


@dataclass(frozen=True)
class Trip:
    """Each region that the viewer was sent to, in order, and the text of a TeleportFailed."""

    hops: list[Circuit]
    failure: str | None

    @property
    def route(self) -> list[str]:
        """The regions entered, with "transit" for each transit region."""
        return ["transit" if hop.is_transit else hop.name for hop in self.hops if hop.entered]


@dataclass(frozen=True)
class Chat:
    speaker: str
    text: str
    heard_in: str


@dataclass(frozen=True)
class InstantMessage:
    sender: UUID
    dialog: int
    id: UUID
    text: str
