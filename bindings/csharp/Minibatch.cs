namespace Lockstep;

/// <summary>A value for each of some variables. Disposing it disposes the values.</summary>
public sealed class Minibatch : Dictionary<Variable, Value>, IDisposable
{
    /// <summary>Disposes the values.</summary>
    public void Dispose()
    {
        foreach (Value value in Values)
        {
            value.Dispose();
        }
    }

    internal static (Variable[] Inputs, Value[] Values) Split(IReadOnlyDictionary<Variable, Value> feed) =>
        ([.. feed.Keys], [.. feed.Values]);
}
