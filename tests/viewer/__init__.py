"""A headless traveller on hippolyzer, whose protocol code owes nothing to Gridward's."""

from .belongings import Belongings, Item
from .records import Chat, Circuit, InstantMessage, Trip
from .social import Social
from .traveller import LoginRefused, Traveller

__all__ = [
    "Belongings",
    "Chat",
    "Circuit",
    "InstantMessage",
    "Item",
    "LoginRefused",
    "Social",
    "Traveller",
    "Trip",
]
