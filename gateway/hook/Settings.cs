namespace Gridward;

/// <summary>GridwardHook.conf, which <c>gridward init</c> writes beside the hook.</summary>
internal sealed record Settings(Uri Departures, string Own, string RobustPort)
{
    public static Settings Read()
    {
        var path = Path.ChangeExtension(typeof(Settings).Assembly.Location, ".conf");
        var values = Parse(File.ReadAllText(path));
        return Uri.TryCreate(values.GetValueOrDefault("departures"), UriKind.Absolute, out var url) && url.Scheme == "http"
            ? new Settings(url, values.GetValueOrDefault("own", ""), values.GetValueOrDefault("robust_port", ""))
            : throw new FormatException($"{path} needs a line like: departures = http://127.0.0.1:8004/");
    }

    /// <summary>Lines of <c>key = value</c>. A <c>#</c> starts a comment.</summary>
    public static Dictionary<string, string> Parse(string text)
    {
        var values = new Dictionary<string, string>(StringComparer.OrdinalIgnoreCase);
        foreach (var line in text.Split('\n', '\r'))
        {
            if (line.Split('#')[0].Split('=', 2) is { Length: 2 } pair)
            {
                values[pair[0].Trim()] = pair[1].Trim().Trim('"');
            }
        }
        return values;
    }
}
