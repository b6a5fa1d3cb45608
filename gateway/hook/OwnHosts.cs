using System.Net;

namespace Gridward;

/// <summary>The addresses of the grid's own hosts: those in the settings, and those that the gateway names.</summary>
internal sealed class OwnHosts
{
    /// <summary>A simulator that has just registered is known after this long at most. Outsiders can cause no more calls.</summary>
    private const long AskAgainMilliseconds = 2_000;
    private const long KeepMilliseconds = 300_000;

    private readonly HttpClient client = new(new SocketsHttpHandler { UseProxy = false })
    {
        Timeout = TimeSpan.FromSeconds(3),
        MaxResponseContentBufferSize = 1 << 20,
    };
    private readonly Uri departures;
    private readonly Range[] listed;
    private Range[] named = Array.Empty<Range>();
    private long askedAt = long.MinValue / 2;
    private Task asking = Task.CompletedTask;

    public OwnHosts(Settings settings)
    {
        (departures, listed) = (settings.Departures, Parse(settings.Own));
        // Now, since the gateway may be down when a neighbour first calls.
        _ = Ask(0);
    }

    public bool Contains(IPAddress address)
    {
        var bytes = address.MapToIPv6().GetAddressBytes();
        if (listed.Any(range => range.Contains(bytes)))
        {
            return true;
        }
        if (named.Any(range => range.Contains(bytes)))
        {
            _ = Ask(KeepMilliseconds);
            return true;
        }
        Ask(AskAgainMilliseconds).Wait();
        return named.Any(range => range.Contains(bytes));
    }

    private Task Ask(long unlessWithin)
    {
        lock (client)
        {
            if (asking.IsCompleted && Environment.TickCount64 - askedAt > unlessWithin)
            {
                asking = Task.Run(Fetch);
            }
            return asking;
        }
    }

    private async Task Fetch()
    {
        try
        {
            // Members' simulators call each other, but have no business at Robust's inner port.
            var url = new Uri(departures, OpenSim.IsRobust ? "/hook?robust" : "/hook");
            named = Parse(Settings.Parse(await client.GetStringAsync(url))["own"]);
        }
        catch (Exception)
        {
            // While the gateway is down, its last answer holds.
        }
        askedAt = Environment.TickCount64;
    }

    /// <summary>Addresses and CIDR ranges, with spaces or commas between them.</summary>
    private static Range[] Parse(string text) =>
        text.Split(new[] { ' ', '\t', ',' }, StringSplitOptions.RemoveEmptyEntries).Select(word =>
        {
            var parts = word.Split('/');
            var start = IPAddress.Parse(parts[0]);
            var bits = parts.Length > 1 ? int.Parse(parts[1]) + 128 - 8 * start.GetAddressBytes().Length : 128;
            return new Range(start.MapToIPv6().GetAddressBytes(), bits);
        }).ToArray();

    private sealed record Range(byte[] Start, int Bits)
    {
        public bool Contains(byte[] address) =>
            Enumerable.Range(0, Bits).All(bit => ((Start[bit / 8] ^ address[bit / 8]) & (0x80 >> (bit % 8))) == 0);
    }
}
