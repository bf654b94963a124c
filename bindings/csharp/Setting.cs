using System.Collections;

namespace Lockstep;

internal interface ISetting
{
    object? Given { get; }
}

/// <summary>An attribute that takes more than one form, as in <c>pad: 1</c>, <c>pad: [1, 2]</c> and
/// <c>pad: "same"</c>.</summary>
/// <typeparam name="T">The type of a value.</typeparam>
public sealed class Setting<T> : IEnumerable<T>, ISetting where T : struct
{
    private readonly List<T> items = [];
    private object? single;

    object? ISetting.Given => single ?? items;

    /// <summary>One value.</summary>
    public static implicit operator Setting<T>(T value) => new() { single = value };

    /// <summary>A word.</summary>
    public static implicit operator Setting<T>(string word) => new() { single = word };

    /// <summary>A list.</summary>
    public static implicit operator Setting<T>(T[] values) => [.. values];

    /// <summary>Extends the list. Collection expressions call it.</summary>
    public void Add(T value) => items.Add(value);

    /// <summary>The values of the list.</summary>
    public IEnumerator<T> GetEnumerator() => items.GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();
}
