using System.Collections.Specialized;
using System.Text;
using System.Text.RegularExpressions;
using System.Xml;

namespace Gridward;

/// <summary>
/// What an outsider may call on a simulator's port. Capabilities and add-ons make up their own paths
/// and methods, so it is the closed ones that are named.
/// </summary>
internal static class Routes
{
    private const int MaxCallBytes = 1 << 20;

    /// <summary>Where simulators hand each other avatars and objects, and what a standalone's gateway fronts.</summary>
    private static readonly string[] ClosedPaths =
    {
        "agent", "object", "region", "friends", "estate", "auth", "startsession", "closesession", "sessioncommand",
        "readresponses", "homeagent", "foreignagent", "xinventory", "assets", "hgfriends", "hg-groups", "get_assets_exist",
    };
    private static readonly string[] ClosedMethods =
    {
        "admin_", "agent_is_coming_home", "get_home_region", "get_online_friends", "get_region", "get_server_urls",
        "get_user_info", "get_uui", "grid_instant_message", "link_region", "locate_user", "login_to_simulator",
        "logout_agent", "set_login_level", "status_notification", "verify_agent", "verify_client",
    };
    /// <summary>After a departure that went past the gateway, the far region releases ours itself.</summary>
    private static readonly Regex Release = new("^/agent/[0-9a-f-]{36}/[0-9a-f-]{36}/release/?$");

    public static bool IsOpen(string method, string path, NameValueCollection headers, Func<Stream?> body)
    {
        // OpenSimulator joins the method to the path, and finds a handler by how that text begins.
        if (!method.All(letter => letter is >= 'A' and <= 'Z') || !path.StartsWith('/'))
        {
            return false;
        }
        if (path == "/")
        {
            return IsOpenCall(headers, body());
        }
        var first = path.TrimStart('/').Split('/')[0];
        return first.Length > 0 && first.All(letter => letter is > ' ' and < '\x7f')
            && (!ClosedPaths.Any(closed => first.StartsWith(closed, StringComparison.OrdinalIgnoreCase))
                || method == "DELETE" && Release.IsMatch(path));
    }

    private static bool IsOpenCall(NameValueCollection headers, Stream? body)
    {
        if (body is null || body.Length == 0)
        {
            return true;
        }
        // The first two are profiles and logins. A packed body could hide any method.
        var type = headers["content-type"] ?? "";
        if (type.Contains("json-rpc") || type.Contains("llsd") || body.Length > MaxCallBytes
            || headers.AllKeys.Any(name => name?.Contains("content-encoding", StringComparison.OrdinalIgnoreCase) ?? false))
        {
            return false;
        }
        try
        {
            // All of the text, since OpenSimulator is lax about where a method's name stands.
            using var text = new StreamReader(body, leaveOpen: true);
            // As a stream: a tree of a deeply nested call would overflow the stack.
            using var call = XmlReader.Create(text);
            var words = new StringBuilder();
            while (call.Read())
            {
                words.Append(call.NodeType is XmlNodeType.Text or XmlNodeType.CDATA ? call.Value : "");
            }
            return !ClosedMethods.Any(words.ToString().Contains);
        }
        catch (Exception)
        {
            return false;
        }
        finally
        {
            body.Position = 0;
        }
    }
}
