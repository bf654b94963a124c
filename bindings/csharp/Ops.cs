namespace Lockstep;

/// <summary>Builds one step of a recurrence.</summary>
/// <param name="x">The step's input.</param>
/// <param name="before">The states of the step before.</param>
/// <param name="reverse">Whether it is for the backward direction.</param>
/// <returns>The step's output, and its states.</returns>
public delegate (Variable Output, Variable[] States) Cell(Variable x, IReadOnlyList<Variable> before, bool reverse);

/// <summary>A method for each op and layer. Give optional attributes by name: later releases may add some.</summary>
public static unsafe partial class Ops
{
    /// <summary>Applies an op by its name, or CNTK's. It may be a plug-in's.</summary>
    /// <param name="op">The name.</param>
    /// <param name="inputs">At least one is a variable.</param>
    /// <param name="options">The op's attributes, and <c>name</c>.</param>
    public static Variable Apply(string op, IReadOnlyList<Operand> inputs, object? options = null)
    {
        Graph graph = inputs.Select(each => each.Variable?.Graph).FirstOrDefault(each => each is not null)
            ?? throw new ArgumentException($"{op} needs a variable among its inputs.", nameof(inputs));
        Variable[] operands = [.. inputs.Select(each => each.In(graph))];
        return new(graph, Native.lk_apply(op, operands, operands.Length, Options.Text(options)));
    }

    /// <summary>Likewise an op that has no input.</summary>
    public static Variable Apply(string op, Graph graph, object? options = null) =>
        new(graph, Native.lk_apply0(op, graph.Handle, Options.Text(options)));

    /// <summary>Loads a shared library that brings ops, for the rest of the process.</summary>
    public static void LoadPlugin(string path) => Native.lk_load_plugin(path);

    /// <summary>Stands for a value that is built later, on the dynamic axes of <paramref name="like"/>.
    /// See <see cref="Variable.ReplaceWith"/>.</summary>
    public static Variable Placeholder(
        Variable like, Shape? shape = null, DataType? type = null, string? name = null) =>
        new(like.Graph, Native.lk_placeholder(like, Options.Text(new { shape, type, name })));

    /// <summary>Runs any cell along a sequence.</summary>
    /// <param name="x">The sequence.</param>
    /// <param name="cell">It is called once for each direction.</param>
    /// <param name="states">The shape of each state.</param>
    /// <param name="initial">The start of each; by default 0.</param>
    /// <param name="reverse">From the last step to the first.</param>
    /// <param name="bidirectional">Both ways, with the outputs concatenated.</param>
    public static Variable Recurrence(
        Variable x, Cell cell, IReadOnlyList<Shape> states, IReadOnlyList<Operand>? initial = null,
        bool? reverse = null, bool? bidirectional = null)
    {
        (Graph graph, int count) = (x.Graph, states.Count);
        Variable[] Counted(Variable[] given) => given.Length == count
            ? given
            : throw new ArgumentException($"The recurrence has {count} states, but got {given.Length}.");

        using var step = new Callback((Callback.Cell)((own, before, now, backward) =>
        {
            (Variable output, Variable[] after) = cell(new(graph, own), graph.Listed(count, i => before[i]), backward);
            Array.ConvertAll(Counted(after), each => each.Pointer).CopyTo(new Span<nint>(now, count));
            return output.Pointer;
        }));
        Variable[]? starts = initial is null ? null : Counted([.. initial.Select(each => each.In(graph))]);
        string options = Options.Text(new { states, reverse, bidirectional });
        return new(graph, Native.lk_recurrence(x, &Callback.OnCell, step.User, starts, options));
    }

    /// <summary>The gradient of the sum of all of <paramref name="y"/>, over the minibatch, for each input or
    /// parameter in <paramref name="wrt"/>.</summary>
    public static IReadOnlyList<Variable> Gradients(Variable y, IReadOnlyList<Variable> wrt)
    {
        var gradients = new nint[wrt.Count];
        Native.lk_gradients(y, wrt, gradients.Length, gradients);
        return y.Graph.Listed(gradients);
    }

    /// <summary>Wraps all that lies between the arguments and the root as one op of this kind.</summary>
    public static Variable Block(
        Variable root, IReadOnlyList<Variable> arguments, string? kind = null, string? name = null) =>
        new(root.Graph, Native.lk_block(root, arguments, arguments.Count, Options.Text(new { kind, name })));
}
