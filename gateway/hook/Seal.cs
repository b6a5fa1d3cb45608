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
                        // Of Robust's ports, only the one behind the gateway is for nobody outside.
                        if (!OpenSim.IsRobust || $"{server.Key}" == settings.RobustPort)
                        {
                            isSealed |= Guard(server, own);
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
    private static bool Guard(DictionaryEntry server, OwnHosts own)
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
        field.SetValue(listener, Delegate.CreateDelegate(field.FieldType, Activator.CreateInstance(type, handler, own)!, "OnRequest"));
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
        private bool hasFailed;

        public Gate(EventHandler<TArgs> handler, OwnHosts own) => (this.handler, this.own) = (handler, own);

        public void OnRequest(object? sender, TArgs args)
        {
            try
            {
                if (OpenSim.Member(args, "Request") is { } request && !MayPass(request))
                {
                    Refuse(request);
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

        private bool MayPass(object request)
        {
            T Get<T>(string name) => (T)OpenSim.Member(request, name)!;
            var headers = Get<NameValueCollection>("Headers");
            return !isRobust && Routes.IsOpen(Get<string>("Method"), Get<string>("UriPath"), headers, () => Get<Stream?>("Body"))
                || IsOwn(Get<object>("Context"), headers);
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
            return !isBorrowed && (from.Address.Equals(to.Address) || own.Contains(from.Address));
        }

        private static void Refuse(object request)
        {
            try
            {
                var type = request.GetType().Assembly.GetType("OSHttpServer.HttpResponse", throwOnError: true)!;
                var response = Activator.CreateInstance(type, request);
                type.GetProperty("Status")!.SetValue(response, HttpStatusCode.Forbidden);
                type.GetProperty("RawBuffer")!.SetValue(response, Refusal);
                type.GetProperty("RawBufferLen")!.SetValue(response, Refusal.Length);
                type.GetMethod("Send", Type.EmptyTypes)!.Invoke(response, null);
            }
            catch (Exception)
            {
                // Unanswered is refused too.
            }
        }
    }
}
