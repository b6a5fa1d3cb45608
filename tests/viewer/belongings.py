"""Makes scripts, objects and landmarks as a person would, with the viewer's own messages."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid4

from hippolyzer.lib.base.datatypes import Quaternion, Vector3
from hippolyzer.lib.base.message.message import Block

from .traveller import Traveller

LANDMARK, OBJECT, SCRIPT = 3, 6, 10
SUITCASE = 100
ALL_PERMISSIONS = 0x7FFFFFFF
CREATE_SELECTED = 2
OURS_AND_NEW = CREATE_SELECTED | 0x20
SELL_COPY = 2
PRIMITIVE = 9
TAKE_COPY, TAKE, RETURN = 1, 4, 9
NEXT_OWNER, COPY = 0x10, 0x8000
INVENTORY_OFFER = 4
NO_ID = UUID(int=0)


@dataclass(frozen=True)
class Item:
    id: UUID
    name: str
    asset: UUID
    folder: UUID


class Belongings:
    def __init__(self, traveller: Traveller) -> None:
        self._traveller = traveller
        self._rezzed: set[tuple[tuple[str, int], int]] = set()

    @property
    def suitcase(self) -> UUID:
        """The one folder that other grids may write to."""
        folders = self._traveller.session.login_data["inventory-skeleton"]
        return next(UUID(f["folder_id"]) for f in folders if f["type_default"] == SUITCASE)

    async def make_landmark(self, name: str, folder: UUID) -> Item:
        return await self._create_item(name, LANDMARK, folder)

    async def write_script(self, name: str, source: str, folder: UUID) -> Item:
        item = await self._create_item(name, SCRIPT, folder)
        caps = self._traveller.region.caps_client
        request = {"item_id": item.id, "target": "mono"}
        async with caps.post("UpdateScriptAgent", llsd=request) as reply:
            uploader = (await reply.read_llsd())["uploader"]
        async with caps.post(uploader, data=source.encode()) as reply:
            return replace(item, asset=UUID(str((await reply.read_llsd())["new_asset"])))

    async def rez_box(self, name: str) -> int:
        """Return the new object's id in this region."""
        traveller = self._traveller
        spot = Vector3(128, 130, 30)
        shape = Block(
            "ObjectData",
            PCode=PRIMITIVE,
            AddFlags=CREATE_SELECTED,
            PathCurve=16,
            ProfileCurve=1,
            PathScaleX=100,
            PathScaleY=100,
            BypassRaycast=1,
            RayStart=spot,
            RayEnd=spot,
            Scale=Vector3(0.2, 0.2, 0.2),
            Rotation=Quaternion(),
            fill_missing=True,
        )

        def new(update: Any) -> list[int]:
            ours = (
                b for b in update["ObjectData"] if b["UpdateFlags"] & OURS_AND_NEW == OURS_AND_NEW
            )
            return [b["ID"] for b in ours if (traveller.here.address, b["ID"]) not in self._rezzed]

        add = traveller.message("ObjectAdd", shape, GroupID=NO_ID)
        box = new(await traveller.ask(add, "ObjectUpdate", new))[0]
        self._rezzed.add((traveller.here.address, box))
        traveller.send(traveller.message("ObjectName", Block("ObjectData", LocalID=box, Name=name)))
        return box

    def add_script(self, box: int, script: Item) -> None:
        target = Block("UpdateBlock", ObjectLocalID=box, Enabled=True)
        item = Block(
            "InventoryBlock",
            ItemID=script.id,
            FolderID=script.folder,
            Type=SCRIPT,
            InvType=SCRIPT,
            Name=script.name,
            fill_missing=True,
        )
        self._traveller.send(self._traveller.message("RezScript", target, item, GroupID=NO_ID))

    async def wear(self, box: int, point: int) -> Item:
        target = Block("ObjectData", ObjectLocalID=box, Rotation=Quaternion())
        attach = self._traveller.message("ObjectAttach", target, AttachmentPoint=point)
        item = await self._new_item(attach)
        await self._traveller.until(lambda: item.id in self._traveller.attachments, item.name)
        return item

    async def take_copy(self, box: int, folder: UUID) -> Item:
        where = Block("AgentBlock", Destination=TAKE_COPY, DestinationID=folder, fill_missing=True)
        target = Block("ObjectData", ObjectLocalID=box)
        return await self._new_item(self._traveller.message("DeRezObject", where, target))

    async def take(self, box: int, folder: UUID) -> Item:
        where = Block("AgentBlock", Destination=TAKE, DestinationID=folder, fill_missing=True)
        target = Block("ObjectData", ObjectLocalID=box)
        return await self._new_item(self._traveller.message("DeRezObject", where, target))

    def forbid_copies(self, box: int) -> None:
        """Make it so that whoever owns the object next has the only copy."""
        change = Block("ObjectData", ObjectLocalID=box, Field=NEXT_OWNER, Set=0, Mask=COPY)
        self._traveller.send(
            self._traveller.message(
                "ObjectPermissions", Block("HeaderData", Override=False), change
            )
        )

    def link(self, boxes: list[int]) -> None:
        """The first becomes the root."""
        parts = [Block("ObjectData", ObjectLocalID=box) for box in boxes]
        self._traveller.send(self._traveller.message("ObjectLink", *parts))

    def sell(self, box: int) -> None:
        offer = Block("ObjectData", LocalID=box, SaleType=SELL_COPY, SalePrice=0)
        self._traveller.send(self._traveller.message("ObjectSaleInfo", offer))

    def buy(self, box: int) -> None:
        offer = Block("ObjectData", ObjectLocalID=box, SaleType=SELL_COPY, SalePrice=0)
        where = {"GroupID": NO_ID, "CategoryID": self.suitcase}
        self._traveller.send(self._traveller.message("ObjectBuy", offer, **where))

    def give(self, item: Item, to: UUID, kind: int = OBJECT) -> None:
        offer = Block(
            "MessageBlock",
            ToAgentID=to,
            Dialog=INVENTORY_OFFER,
            ID=uuid4(),
            FromAgentName="A Traveller",
            Message=item.name,
            BinaryBucket=bytes([kind]) + item.id.bytes,
            fill_missing=True,
        )
        self._traveller.send(self._traveller.message("ImprovedInstantMessage", offer))

    def give_back(self, box: int) -> None:
        """Return an object to its owner, as a landowner does."""
        where = Block("AgentBlock", Destination=RETURN, fill_missing=True)
        target = Block("ObjectData", ObjectLocalID=box)
        self._traveller.send(self._traveller.message("DeRezObject", where, target))

    async def _create_item(self, name: str, kind: int, folder: UUID) -> Item:
        block = Block(
            "InventoryBlock",
            FolderID=folder,
            NextOwnerMask=ALL_PERMISSIONS,
            Type=kind,
            InvType=kind,
            Name=name,
            fill_missing=True,
        )
        return await self._new_item(self._traveller.message("CreateInventoryItem", block))

    async def _new_item(self, request: Any) -> Item:
        data = (await self._traveller.ask(request, "UpdateCreateInventoryItem"))["InventoryData"]
        return Item(data["ItemID"], str(data["Name"]), data["AssetID"], data["FolderID"])
