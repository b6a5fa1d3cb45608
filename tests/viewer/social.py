"""Instant messages, lures, friendships, profiles and groups."""

from uuid import UUID, uuid4

from hippolyzer.lib.base.message.message import Block

from .records import InstantMessage
from .traveller import Traveller

PLAIN, LURE, FRIENDSHIP_OFFER, FRIENDSHIP_ACCEPTED = 0, 22, 38, 39


class Social:
    def __init__(self, traveller: Traveller) -> None:
        self._traveller = traveller

    def send_message(self, to: UUID, text: str, dialog: int = PLAIN) -> None:
        block = Block(
            "MessageBlock",
            ToAgentID=to,
            Dialog=dialog,
            ID=uuid4(),
            FromAgentName="A Traveller",
            Message=text,
            fill_missing=True,
        )
        self._traveller.send(self._traveller.message("ImprovedInstantMessage", block))

    async def receive(self, sender: UUID, dialog: int = PLAIN) -> InstantMessage:
        inbox = self._traveller.instant_messages
        return await self._traveller.until(
            lambda: next((m for m in inbox if (m.sender, m.dialog) == (sender, dialog)), None),
            f"an instant message of kind {dialog}",
        )

    async def lure(self, guest: Traveller) -> InstantMessage:
        """Offer a teleport; return the offer as the guest received it."""
        info = Block("Info", LureType=0, Message="Join me")
        target = Block("TargetData", TargetID=guest.id)
        self._traveller.send(self._traveller.message("StartLure", info, target))
        return await Social(guest).receive(self._traveller.id, LURE)

    async def befriend(self, friend: Traveller) -> None:
        self.send_message(friend.id, "Friends?", FRIENDSHIP_OFFER)
        offer = await Social(friend).receive(self._traveller.id, FRIENDSHIP_OFFER)
        transaction = Block("TransactionBlock", TransactionID=offer.id)
        folder = Block("FolderData", FolderID=UUID(int=0))
        friend.send(friend.message("AcceptFriendship", transaction, folder))
        await self.receive(friend.id, FRIENDSHIP_ACCEPTED)

    async def write_profile(self, about: str) -> None:
        block = Block("PropertiesData", AboutText=about, fill_missing=True)
        update = self._traveller.message("AvatarPropertiesUpdate", block)
        await self._traveller.ask(update, "AvatarPropertiesReply")

    async def read_profile(self, avatar: UUID) -> str:
        request = self._traveller.message("AvatarPropertiesRequest", AvatarID=avatar)
        reply = await self._traveller.ask(
            request, "AvatarPropertiesReply", lambda m: m["AgentData"]["AvatarID"] == avatar
        )
        return str(reply["PropertiesData"]["AboutText"])

    async def found_group(self, name: str) -> UUID:
        """Anyone may join it."""
        block = Block(
            "GroupData", Name=name, OpenEnrollment=True, ShowInList=True, fill_missing=True
        )
        request = self._traveller.message("CreateGroupRequest", block)
        reply = await self._traveller.ask(request, "CreateGroupReply")
        return UUID(str(reply["ReplyData"]["GroupID"]))

    async def join_group(self, group: UUID) -> bool:
        request = self._traveller.message("JoinGroupRequest", Block("GroupData", GroupID=group))
        return bool((await self._traveller.ask(request, "JoinGroupReply"))["GroupData"]["Success"])

    async def read_group(self, group: UUID) -> tuple[str, str, int]:
        """Its name, our title in it, and how many members it has."""
        request = self._traveller.message("GroupProfileRequest", Block("GroupData", GroupID=group))
        data = (await self._traveller.ask(request, "GroupProfileReply"))["GroupData"]
        return str(data["Name"]), str(data["MemberTitle"]), int(data["GroupMembershipCount"])
