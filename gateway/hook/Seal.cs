using System.Collections;
using System.Collections.Specialized;
using System.Net;
using System.Net.Sockets;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text;

namespace Gridward;

/// <summary>Keeps outsiders off the routes by which they could go round the gateway.</summary>
internal static class Seal
{
    /// <summary>OpenSimulator opens a port well before it adds the handlers behind it.</summary>
    private static readonly TimeSpan Poll = TimeSpan.FromMilliseconds(100);
    private static readonly ConditionalWeakTable<object, object> Sealed = new();

    /// <summary>Watches for HTTP listeners, which the hook is too early to see, and seals each.</summary>
    public static void Keep(Settings settings)
    {
        var own = new OwnHosts(settings);
        new Thread(() => Watch(settings, own)) { IsBackground = true, Name = "Gridward" }.Start();
    }

    private static void Watch(Settings settings, OwnHosts own)
    {
        for (var isSealed = false; ; Thread.Sleep(isSealed ? Poll * 10 : Poll))
        {
            try
            {
                if (OpenSim.Static("OpenSim.Framework.Servers", "MainServer", "Servers") is IDictionary servers)
                {
                    foreach (DictionaryEntry server in servers)
                    {
                        var isUpstream = settings.RobustPort.Split(' ').Contains($"{server.Key}");
                        // Of Robust's ports, only those behind the gateway are for nobody outside.
                        if (!OpenSim.IsRobust || isUpstream)
                        {
                            isSealed |= Guard(server, own, isUpstream);
                        }
                    }
                }
            }
            catch (TargetInvocationException)
            {
                // OpenSimulator was changing the list. The next round reads it.
            }
            catch (Exception error)
            {
                Console.Error.WriteLine($"[GRIDWARD]: The hook cannot seal this version's ports: {error.Message}");
                return;
            }
        }
    }

    /// <summary>Puts a gate in front of a server's request handler, once it has one.</summary>
    private static bool Guard(DictionaryEntry server, OwnHosts own, bool isUpstream)
    {
        if (OpenSim.Required(server.Value!, "m_httpListener") is not { } listener || Sealed.TryGetValue(listener, out _))
        {
            return false;
        }
        var field = listener.GetType().GetField("RequestReceived", BindingFlags.NonPublic | BindingFlags.Instance)
            ?? throw new MissingFieldException("its listener has no RequestReceived");
        if (field.GetValue(listener) is not Delegate handler)
        {
            return false;
        }
        var type = typeof(Gate<>).MakeGenericType(field.FieldType.GenericTypeArguments);
        field.SetValue(listener, Delegate.CreateDelegate(field.FieldType, Activator.CreateInstance(type, handler, own, isUpstream)!, "OnRequest"));
        Sealed.Add(listener, type);
        Console.WriteLine($"[GRIDWARD]: Port {server.Key} is sealed.");
        return true;
    }

    private sealed class Gate<TArgs>
    {
        /// <summary>The gateway's own words, by which its doctor knows a sealed port.</summary>
        private static readonly byte[] Refusal = Encoding.UTF8.GetBytes("Only this grid's own simulators may make this call.\n");

        private readonly EventHandler<TArgs> handler;
        private readonly OwnHosts own;
        private readonly bool isRobust = OpenSim.IsRobust;
        /// <summary>On this port the gateway passes on other people's calls, once it has checked them.</summary>
        private readonly bool isUpstream;
        private bool hasFailed;

        public Gate(EventHandler<TArgs> handler, OwnHosts own, bool isUpstream) =>
            (this.handler, this.own, this.isUpstream) = (handler, own, isUpstream);

        public void OnRequest(object? sender, TArgs args)
        {
            try
            {
                if (OpenSim.Member(args, "Request") is { } request && Answers(request))
                {
                    return;
                }
            }
            catch (Exception error) when (error.GetBaseException() is ObjectDisposedException or SocketException or IOException)
            {
                // The caller has hung up, and its request is not acted on.
                return;
            }
            catch (Exception error)
            {
                // A version that the hook cannot read must still serve its viewers.
                if (!hasFailed)
                {
                    hasFailed = true;
                    Console.Error.WriteLine($"[GRIDWARD]: The hook cannot seal this version's ports: {error.Message}");
                }
            }
            handler(sender, args);
        }

        /// <summary>Answers in OpenSimulator's place, where that is called for.</summary>
        private bool Answers(object request)
        {
            T Get<T>(string name) => (T)OpenSim.Member(request, name)!;
            var (headers, path) = (Get<NameValueCollection>("Headers"), Get<string>("UriPath"));
            var mayPass = !isRobust && Routes.IsOpen(Get<string>("Method"), path, headers, () => Get<Stream?>("Body"))
                || IsOwn(Get<object>("Context"), headers);
            if (!mayPass)
            {
                Answer(request, HttpStatusCode.Forbidden, Refusal);
                return true;
            }
            // A transit region gives the same version, so that a viewer reports no change.
            if (path == "/gridward/version" && OpenSim.Version() is { } version)
            {
                Answer(request, HttpStatusCode.OK, Encoding.UTF8.GetBytes(version));
                return true;
            }
            return false;
        }

        private bool IsOwn(object context, NameValueCollection headers)
        {
            // The socket, since OpenSimulator lets a header change what it gives as the caller's address.
            if (OpenSim.Required(context, "m_sock") is not Socket { RemoteEndPoint: IPEndPoint from, LocalEndPoint: IPEndPoint to })
            {
                return false;
            }
            // Calls that leave our own hosts on another's word: the gateway's for another grid, and a script's.
            var isBorrowed = (headers["via"]?.Contains("gridward") ?? false)
                || headers["x-secondlife-shard"] is not null && !IPAddress.IsLoopback(from.Address);
            bool IsOwnHost(IPAddress address) => address.Equals(to.Address) || own.Contains(address);
            // A proxy on one of our hosts names its caller last.
            var caller = isUpstream ? null : (headers["x-forwarded-for"] ?? headers["x-real-ip"] ?? headers["forwarded"])?.Split(',')[^1].Trim();
            return !isBorrowed && IsOwnHost(from.Address)
                && (caller is null || IPAddress.TryParse(caller, out var named) && IsOwnHost(named));
        }

        private static void Answer(object request, HttpStatusCode status, byte[] text)
        {
            try
            {
                var type = request.GetType().Assembly.GetType("OSHttpServer.HttpResponse", throwOnError: true)!;
                var response = Activator.CreateInstance(type, request);
                type.GetProperty("Status")!.SetValue(response, status);
                type.GetProperty("RawBuffer")!.SetValue(response, text);
                type.GetProperty("RawBufferLen")!.SetValue(response, text.Length);
                type.GetMethod("Send", Type.EmptyTypes)!.Invoke(response, null);
            }
            catch (Exception)
            {
                // Unanswered is refused too.
            }
        }
    }
}
