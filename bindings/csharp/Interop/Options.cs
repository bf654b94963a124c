using System.Collections;
using System.Globalization;
using System.Runtime.CompilerServices;
using System.Text.Json.Nodes;

namespace Lockstep;

/// <summary>Writes anonymous objects and dictionaries as the library's options.</summary>
/// <remarks>JsonSerializer would escape some characters as surrogates, which YAML refuses.</remarks>
internal static class Options
{
    /// <summary>The entries of all the sets. A later one wins, and null is left out.</summary>
    public static string Text(params object?[] sets)
    {
        Dictionary<string, string> entries = [];
        foreach ((string key, object? value) in sets.SelectMany(Entries))
        {
            if (value is not null)
            {
                entries[key] = Json(value);
            }
        }
        return $"{{{string.Join(", ", entries.Select(entry => $"{Json(entry.Key)}: {entry.Value}"))}}}";
    }

    public static string Json(object? value) => value switch
    {
        null => "null",
        string text => $"\"{string.Concat(text.Select(Escaped))}\"",
        bool or Enum => Plain(value).ToLowerInvariant(),
        float or double => Plain(value).Replace("Infinity", "inf").Replace("NaN", "nan"),
        IConvertible => Plain(value),
        TimeSpan time => $"{Plain(time.TotalSeconds)}s",
        FileSystemInfo path => Json(path.FullName),
        JsonValue node => node.TryGetValue(out string? text) ? Json(text) : node.ToJsonString(),
        ISetting setting => Json(setting.Given),
        IEnumerable items and not (IDictionary or JsonObject) =>
            $"[{string.Join(", ", items.Cast<object?>().Select(Json))}]",
        _ => Text(value),
    };

    private static IEnumerable<(string Key, object? Value)> Entries(object? set) => set switch
    {
        null => [],
        IDictionary map => map.Keys.Cast<object>().Select(key => (Plain(key), map[key])),
        JsonObject map => map.Select(entry => (entry.Key, (object?)entry.Value)),
        _ when set.GetType().IsDefined(typeof(CompilerGeneratedAttribute), inherit: false) =>
            set.GetType().GetProperties().Select(property => (property.Name, property.GetValue(set))),
        _ => throw new ArgumentException(
            $"Options are dictionaries, or objects such as new {{ seed = 1 }}, but not a {set.GetType().Name}."),
    };

    private static string Plain(object value) => Convert.ToString(value, CultureInfo.InvariantCulture)!;

    private static string Escaped(char c) =>
        c is '"' or '\\' or '\u2028' or '\u2029' or >= '\ufffe' || char.IsControl(c) ? $"\\u{(int)c:x4}" : $"{c}";
}
