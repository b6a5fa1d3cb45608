"""The changes that an operator makes to OpenSimulator's example files."""

import re
from collections.abc import Mapping
from pathlib import Path


class Ini:
    """An example file, edited line by line as a person would."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = path.with_name(path.name + ".example").read_text()

    def set(self, section: str, values: Mapping[str, object]) -> None:
        def edit(body: str) -> str:
            for key, value in values.items():
                others = re.sub(rf"(?m)^[ \t]*{re.escape(key)}\s*=.*\n", "", body)
                body = f'    {key} = "{value}"\n{others}'
            return body

        head, body, tail = self._split(section)
        self._text = head + edit(body) + tail

    def add(self, section: str, values: Mapping[str, object]) -> None:
        """For a section that the example lacks."""
        self._text += f"\n[{section}]\n"
        self.set(section, values)

    def replace(self, section: str, old: str, new: str) -> None:
        head, body, tail = self._split(section)
        self._text = head + body.replace(old, new) + tail

    def clear(self, section: str) -> None:
        head, _, tail = self._split(section)
        self._text = head + tail

    def save(self) -> None:
        self._path.write_text(self._text)

    def _split(self, section: str) -> tuple[str, str, str]:
        match = re.search(rf"(?ms)^[ \t]*\[{section}\].*?\n(.*?)(?=^[ \t]*\[|\Z)", self._text)
        if not match:
            raise LookupError(f"{self._path.name}.example has no [{section}]")
        return self._text[: match.start(1)], match[1], self._text[match.end(1) :]


# Everything that putting a grid behind a gateway changes is in these two functions. A Robust
# grid's simulators, and a sealed standalone, keep their files as they are.


def put_robust_behind_gateway(robust: Ini, inner_port: int) -> None:
    robust.set("Const", {"InnerPort": inner_port})
    robust.replace("ServiceList", "${Const|PublicPort}", "${Const|InnerPort}")
    robust.set("UserAgentService", {"LoginServerIP": "0.0.0.0"})


def put_standalone_behind_gateway(opensim: Ini, inner_port: int) -> None:
    opensim.set("Network", {"http_listener_port": inner_port})
