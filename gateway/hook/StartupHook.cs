using Gridward;

/// <summary>.NET calls this before OpenSimulator's own code, and knows it by its name.</summary>
internal static class StartupHook
{
    public static void Initialize()
    {
        // An operator may name the hook both in the environment and in runtimeconfig.json.
        if (AppDomain.CurrentDomain.GetData(nameof(Gridward)) is not null)
        {
            return;
        }
        AppDomain.CurrentDomain.SetData(nameof(Gridward), true);
        // An exception here would keep the simulator from starting.
        try
        {
            var settings = Settings.Read();
            Departures.Redirect(settings.Departures);
            Seal.Keep(settings);
        }
        catch (Exception error)
        {
            Console.Error.WriteLine($"[GRIDWARD]: The hook is not in force: {error.Message}");
        }
    }
}
