using System.Collections;
using System.Net.Security;
using System.Reflection;

namespace Gridward;

/// <summary>What the hook needs of OpenSimulator, found by name so that it fits any version.</summary>
internal static class OpenSim
{
    private const BindingFlags Any = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Instance | BindingFlags.Static;

    /// <summary>Robust sends nobody out, and has other ports to seal.</summary>
    public static bool IsRobust => Assembly.GetEntryAssembly()?.GetName().Name == "Robust";

    /// <summary>Whether the simulator is set to take a certificate that nobody vouches for, as it is by default.</summary>
    public static bool TakesAnyCertificate()
    {
        var handler = Static("OpenSim.Framework", "WebUtil", "SharedSocketsHttpHandler") as SocketsHttpHandler;
        const SslPolicyErrors Faults =
            SslPolicyErrors.RemoteCertificateChainErrors | SslPolicyErrors.RemoteCertificateNameMismatch;
        return handler?.SslOptions.RemoteCertificateValidationCallback?.Invoke(handler, null, null, Faults) ?? false;
    }

    /// <summary>What the simulator tells viewers that it is, once it has a region.</summary>
    public static string? Version() => Member(Scenes().FirstOrDefault(), "m_simulatorVersion") as string;

    /// <summary>The place and size of the region in which an avatar stands, in metres.</summary>
    public static string? PlaceOf(string avatar)
    {
        bool IsRoot(object presence) => $"{Member(presence, "UUID")}" == avatar && Member(presence, "IsChildAgent") is false;
        var scene = Scenes().FirstOrDefault(found =>
            Each(found.GetType().GetMethod("GetScenePresences", Type.EmptyTypes)?.Invoke(found, null)).Any(IsRoot));
        return Member(scene, "RegionInfo") is { } region
            ? string.Join(' ', new[] { "WorldLocX", "WorldLocY", "RegionSizeX", "RegionSizeY" }.Select(name => Member(region, name)))
            : null;
    }

    /// <summary>A field or property of any visibility, or null.</summary>
    public static object? Member(object? owner, string name) => owner is null ? null : Read(owner.GetType(), owner, name);

    /// <summary>A field's value, which may be null. A version without the field is an error.</summary>
    public static object? Required(object owner, string field) =>
        (owner.GetType().GetField(field, Any) ?? throw new MissingFieldException(owner.GetType().Name, field)).GetValue(owner);

    /// <summary>A static member, or null while its assembly is not loaded.</summary>
    public static object? Static(string assembly, string type, string name)
    {
        var loaded = AppDomain.CurrentDomain.GetAssemblies().FirstOrDefault(found => found.GetName().Name == assembly);
        return loaded?.GetType($"{assembly}.{type}") is { } owner ? Read(owner, null, name) : null;
    }

    private static IEnumerable<object> Scenes() =>
        Each(Member(Static("OpenSim.Region.Framework", "Scenes.SceneManager", "Instance"), "Scenes"));

    private static IEnumerable<object> Each(object? list) => (list as IEnumerable)?.Cast<object>() ?? Array.Empty<object>();

    private static object? Read(Type type, object? owner, string name) =>
        type.GetField(name, Any)?.GetValue(owner) ?? type.GetProperty(name, Any)?.GetValue(owner);
}
