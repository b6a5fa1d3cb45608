"""`link_region` calls a second through the gateway, beside the same Robust asked directly."""

import json
import subprocess
import xmlrpc.client
from dataclasses import dataclass
from pathlib import Path

from harness.calls import request
from harness.grids import Grid

CONNECTIONS = 32
# Taken in turn. The one with the median ratio is reported.
ROUNDS, ROUND_SECONDS = 5, 3
# .NET optimises code only once it has run for a while.
WARM_UP_SECONDS = 10

WRK_SCRIPT = """
wrk.method, wrk.body, wrk.headers["Content-Type"] = "POST", [[CALL]], "text/xml"
function done(run, latency)
    local failed = run.errors.status + run.errors.connect + run.errors.timeout
    io.stderr:write(string.format("[%d, %d, %d, %d, %d]",
        run.requests, run.duration, run.bytes, failed, latency:percentile(99)))
end
"""


@dataclass(frozen=True)
class Rate:
    a_second: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.a_second:,.0f} a second (p99 {self.p99_ms:.1f} ms)"


async def run(grid: Grid) -> None:
    call = xmlrpc.client.dumps(({"region_name": grid.region("Docks").name},), "link_region")
    script = grid.world / "link_region.lua"
    script.write_text(WRK_SCRIPT.replace("CALL", call))

    async def measure(port: int, seconds: int) -> Rate:
        url = f"http://{grid.host.address}:{port}/"
        _, reply = await request("POST", url, call.encode(), {"Content-Type": "text/xml"})
        assert b"external_name" in reply, reply
        return wrk(script, url, seconds, len(reply))

    await measure(grid.inner_port, WARM_UP_SECONDS)
    rounds = [
        (await measure(grid.port, ROUND_SECONDS), await measure(grid.inner_port, ROUND_SECONDS))
        for _ in range(ROUNDS)
    ]
    rounds.sort(key=lambda pair: pair[0].a_second / pair[1].a_second)
    ratios = [ours.a_second / robust.a_second for ours, robust in rounds]
    (ours, robust), ratio = rounds[ROUNDS // 2], ratios[ROUNDS // 2]
    print(
        f"link_region: {ours}, Robust alone {robust}: {ratio:.1f} times"
        f" (rounds from {ratios[0]:.1f} to {ratios[-1]:.1f})"
    )


def wrk(script: Path, url: str, seconds: int, reply_bytes: int) -> Rate:
    load = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
    done = subprocess.run(["wrk", *load, url], capture_output=True, text=True, check=True)
    calls, microseconds, received, failed, p99 = json.loads(done.stderr)
    assert not failed, done.stdout
    # "No such region" has status 200 too, but is far shorter. Reading replies would slow wrk.
    assert received >= calls * reply_bytes > 0, done.stdout
    return Rate(calls / microseconds * 1e6, p99 / 1e3)
