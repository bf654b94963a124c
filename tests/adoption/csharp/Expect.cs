using System.Runtime.CompilerServices;

static class Expect
{
    public static void That(bool holds, [CallerArgumentExpression(nameof(holds))] string claim = "")
    {
        if (!holds)
        {
            throw new Exception($"expected {claim}");
        }
    }

    public static void Same<T>(IEnumerable<T> got, params T[] wanted) =>
        That(got.SequenceEqual(wanted), $"{string.Join(' ', wanted)}, but got {string.Join(' ', got)}");

    public static T Throws<T>(Action action, string says = "") where T : Exception
    {
        try
        {
            action();
        }
        catch (T error)
        {
            That(error.Message.Contains(says), $"'{says}' in '{error.Message}'");
            return error;
        }
        throw new Exception($"expected a {typeof(T).Name} that says '{says}'");
    }

    public static void Fails(Status status, string says, Action action) =>
        Same([Throws<LockstepException>(action, says).Status], status);
}
