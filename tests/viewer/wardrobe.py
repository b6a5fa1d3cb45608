"""Reads the inventory and keeps Current Outfit, as a graphical viewer does."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

from hippolyzer.lib.base.message.message import Block

from .belongings import OBJECT, Item
from .traveller import Traveller

LINK, TRASH, CURRENT_OUTFIT = 24, 14, 46
ADD_TO_POINT = 0x80
# Transfer, modify and copy.
RIGHTS = 0xE000


@dataclass(frozen=True)
class Stored(Item):
    kind: int
    rights: int
    path: str


class Wardrobe:
    def __init__(self, traveller: Traveller) -> None:
        self._traveller = traveller

    @property
    def outfit(self) -> UUID:
        login = self._traveller.session.login_data
        root = login["inventory-root"][0]["folder_id"]
        found = (f for f in login["inventory-skeleton"] if f["type_default"] == CURRENT_OUTFIT)
        return next(UUID(f["folder_id"]) for f in found if f["parent_id"] == root)

    async def items(self, folder: UUID | None = None, path: str = "") -> list[Stored]:
        """Everything below a folder, by default the root, but for what is in a Trash."""
        traveller = self._traveller
        root = UUID(traveller.session.login_data["inventory-root"][0]["folder_id"])
        wanted = {"folder_id": folder or root, "owner_id": traveller.id}
        request = {"folders": [wanted | {"fetch_folders": True, "fetch_items": True}]}
        caps = traveller.region.caps_client
        async with caps.post("FetchInventoryDescendents2", llsd=request) as reply:
            (content,) = (await reply.read_llsd())["folders"]
        items = [_stored(item, path) for item in content.get("items", [])]
        # A folder of links lists their targets too.
        items = [item for item in items if item.folder == wanted["folder_id"]]
        for below in content.get("categories", []):
            if below["type_default"] != TRASH:
                id = UUID(str(below.get("category_id") or below["folder_id"]))
                items += await self.items(id, f"{path}/{below['name']}")
        return items

    async def put_on(self, item: Item) -> None:
        target = Block(
            "ObjectData",
            ItemID=item.id,
            OwnerID=self._traveller.id,
            AttachmentPt=ADD_TO_POINT,
            fill_missing=True,
        )
        self._traveller.send(self._traveller.message("RezSingleAttachmentFromInv", target))
        await self._traveller.until(lambda: item.id in self._traveller.attachments, item.name)

    async def link(self, item: Item) -> None:
        block = Block(
            "InventoryBlock",
            FolderID=self.outfit,
            TransactionID=uuid4(),
            OldItemID=item.id,
            Type=LINK,
            InvType=OBJECT,
            Name=item.name,
            fill_missing=True,
        )
        request = self._traveller.message("LinkInventoryItem", block)
        await self._traveller.ask(request, "UpdateCreateInventoryItem")

    async def wear(self, item: Item) -> None:
        await self.put_on(item)
        await self.link(item)

    async def take_off(self, item: Item) -> None:
        traveller = self._traveller
        for link in await self.items(self.outfit):
            if link.asset == item.id:
                gone = Block("InventoryData", ItemID=link.id)
                traveller.send(traveller.message("RemoveInventoryItem", gone))
        worn = [id for id, (_, it) in traveller.here.attachments.items() if it == item.id]
        traveller.send(
            traveller.message("ObjectDetach", Block("ObjectData", ObjectLocalID=worn[0]))
        )
        await traveller.until(lambda: item.id not in traveller.attachments, "the detachment")

    async def dress_at_login(self) -> None:
        """Put on whatever Current Outfit links to, and the region has not put on already."""
        objects = {item.id: item for item in await self.items() if item.kind == OBJECT}
        for link in await self.items(self.outfit):
            if link.asset in objects and link.asset not in self._traveller.attachments:
                await self.put_on(objects[link.asset])

    def rename(self, item: Item, name: str) -> None:
        block = Block(
            "InventoryData",
            ItemID=item.id,
            FolderID=item.folder,
            Type=OBJECT,
            InvType=OBJECT,
            NextOwnerMask=RIGHTS,
            Name=name,
            fill_missing=True,
        )
        self._traveller.send(
            self._traveller.message("UpdateInventoryItem", block, TransactionID=UUID(int=0))
        )

    def move(self, item: Item, folder: UUID) -> None:
        block = Block("InventoryData", ItemID=item.id, FolderID=folder, NewName="")
        self._traveller.send(self._traveller.message("MoveInventoryItem", block, Stamp=False))


def _stored(item: Any, path: str) -> Stored:
    ids = (UUID(str(item[name])) for name in ("item_id", "parent_id"))
    id, folder = ids
    asset = UUID(str(item.get("asset_id") or item.get("linked_id") or UUID(int=0)))
    rights = item.get("permissions", {}).get("owner_mask", 0) & RIGHTS
    return Stored(id, item["name"], asset, folder, item["type"], rights, path)
