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

    private static object? Read(Type type, object? owner, string name) =>
        type.GetField(name, Any)?.GetValue(owner) ?? type.GetProperty(name, Any)?.GetValue(owner);
}
