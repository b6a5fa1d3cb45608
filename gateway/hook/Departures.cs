using System.Collections.Concurrent;
using System.Diagnostics;
using System.Text.RegularExpressions;

namespace Gridward;

/// <summary>
/// Sends the calls that begin a Hypergrid departure to the gateway, and leaves every other call alone.
/// .NET shows each outgoing request to a diagnostic listener before it connects.
/// </summary>
internal sealed class Departures : IObserver<DiagnosticListener>, IObserver<KeyValuePair<string, object?>>
{
    private const string Request = "System.Net.Http.HttpRequestOut";
    private const string RequestStart = Request + ".Start";
    /// <summary>A lookup is about 500 bytes.</summary>
    private const int MaxLookupBytes = 8192;
    /// <summary>Longer than the gateway's offer of a trip lasts.</summary>
    private const long TripMilliseconds = 180_000;

    private static readonly Regex Lookup = new(@"<methodName>\s*(link_region|get_region)\s*</methodName>");
    private static readonly Regex Traveller = new(@"<name>agent_id</name>\s*<value>\s*(?:<string>)?([0-9a-f-]{36})");
    private static readonly Regex AgentRoute = new("^/+(?:home|foreign)agent/([0-9a-f-]{36})/?$");

    private readonly Uri gateway;
    /// <summary>When each avatar's latest lookup went to the gateway.</summary>
    private readonly ConcurrentDictionary<string, long> leaving = new();

    private Departures(Uri gateway) => this.gateway = gateway;

    public static void Redirect(Uri gateway) => DiagnosticListener.AllListeners.Subscribe(new Departures(gateway));

    public void OnNext(DiagnosticListener listener)
    {
        if (listener.Name == "HttpHandlerDiagnosticListener")
        {
            // With a no here, .NET neither traces the request nor adds a header to it.
            listener.Subscribe(this, (name, request, _) => name == RequestStart || name == Request && IsDeparture(request));
        }
    }

    public void OnNext(KeyValuePair<string, object?> raised)
    {
        try
        {
            if (raised.Key == RequestStart && OpenSim.Member(raised.Value, "Request") is HttpRequestMessage request
                && IsDeparture(request) && request.RequestUri is { } target)
            {
                request.Headers.Host = new UriBuilder(target) { Host = target.IdnHost }.Uri.Authority;
                request.Headers.Add("X-Forwarded-Proto", target.Scheme);
                request.Headers.Add("Gridward-Hook", OpenSim.TakesAnyCertificate() ? "any-certificate" : "checked");
                request.RequestUri = new Uri(gateway.GetLeftPart(UriPartial.Authority) + target.PathAndQuery);
                TellSource(request);
            }
        }
        catch (Exception error)
        {
            Console.Error.WriteLine($"[GRIDWARD]: A departure goes past the gateway: {error.Message}");
        }
    }

    public void OnCompleted() { }

    public void OnError(Exception error) { }

    private bool IsDeparture(object? subject)
    {
        try
        {
            return subject is HttpRequestMessage request && request.Method == HttpMethod.Post
                && (IsLookup(request) || CreatesLeavingAgent(request)) && !OpenSim.IsRobust;
        }
        catch (Exception)
        {
            return false;
        }
    }

    /// <summary>With it, the gateway can tell whether the two regions' coordinates collide.</summary>
    private static void TellSource(HttpRequestMessage request)
    {
        try
        {
            if (request.Content is ByteArrayContent { Headers.ContentType.MediaType: "text/xml" } content
                && Traveller.Match(content.ReadAsStringAsync().GetAwaiter().GetResult()) is { Success: true } traveller
                && OpenSim.PlaceOf(traveller.Groups[1].Value) is { } place)
            {
                request.Headers.Add("Gridward-Source", place);
            }
        }
        catch (Exception)
        {
            // The gateway then goes by what is likely.
        }
    }

    private bool IsLookup(HttpRequestMessage request)
    {
        // Only content that is held whole can be read without using it up.
        if (request.Content is not ByteArrayContent { Headers: { ContentType.MediaType: "text/xml", ContentLength: <= MaxLookupBytes } } content
            || IsFromScript(request))
        {
            return false;
        }
        var call = content.ReadAsStringAsync().GetAwaiter().GetResult();
        if (!Lookup.IsMatch(call))
        {
            return false;
        }
        foreach (var stale in leaving.Where(entry => !IsRecent(entry.Value)))
        {
            leaving.TryRemove(stale);
        }
        if (Traveller.Match(call) is { Success: true } traveller)
        {
            leaving[traveller.Groups[1].Value] = Environment.TickCount64;
        }
        return true;
    }

    /// <summary>The gateway gave out this teleport's region id, so only it can complete the call.</summary>
    private bool CreatesLeavingAgent(HttpRequestMessage request) =>
        !leaving.IsEmpty && AgentRoute.Match(request.RequestUri?.AbsolutePath ?? "") is { Success: true } route
        && leaving.TryGetValue(route.Groups[1].Value, out var since) && IsRecent(since) && !IsFromScript(request);

    private static bool IsFromScript(HttpRequestMessage request) => request.Headers.Contains("X-SecondLife-Shard");

    private static bool IsRecent(long ticks) => Environment.TickCount64 - ticks < TripMilliseconds;
}
