using System.Text;
using System.Text.Json.Nodes;

namespace Lockstep;

/// <summary>What a variable is. Later releases may add values.</summary>
public enum VariableKind
{
    /// <summary>It is fed.</summary>
    Input = Native.LK_KIND_INPUT,
    /// <summary>It has values of its own, trainable or not.</summary>
    Parameter = Native.LK_KIND_PARAMETER,
    /// <summary>A number.</summary>
    Constant = Native.LK_KIND_CONSTANT,
    /// <summary>It stands for another.</summary>
    Placeholder = Native.LK_KIND_PLACEHOLDER,
    /// <summary>An op computes it.</summary>
    Result = Native.LK_KIND_RESULT,
}

/// <summary>A value in a graph. <c>==</c> tells whether two are the same variable; see
/// <see cref="Ops.Equal"/>.</summary>
public sealed unsafe partial class Variable : IEquatable<Variable>
{
    internal Variable(Graph graph, nint pointer)
    {
        (Graph, Pointer) = (graph, pointer);
        Native.lk_var_status(this);
    }

    private delegate nint Writer(Variable variable, byte* text, nint size);

    /// <summary>Its owner.</summary>
    public Graph Graph { get; }

    /// <summary>Null if it has none.</summary>
    public string? Name => Native.lk_var_name(this);

    /// <summary>What it is.</summary>
    public VariableKind Kind => Native.lk_var_kind(this);

    /// <summary>Of its elements.</summary>
    public DataType DataType => Type.Elements;

    /// <summary>Of one sample.</summary>
    public Shape Shape => Type.Shape;

    /// <summary>Whether it has a value for each sample.</summary>
    public bool IsBatched => Type.IsBatched;

    /// <summary>Whether its samples are the steps of sequences.</summary>
    public bool IsSequence => Native.lk_var_is_sequence(this);

    /// <summary>The dynamic axes, such as "batch, time".</summary>
    public string Axes => Written(Native.lk_var_axes);

    /// <summary>The name of the op that makes it.</summary>
    public string Op => Native.lk_var_op(this)!;

    /// <summary>That op's inputs, with its parameters.</summary>
    public IReadOnlyList<Variable> Inputs =>
        Graph.Listed(Native.lk_var_input_count(this), i => Native.lk_var_input(this, i));

    /// <summary>A copy of that op's attributes, with every default.</summary>
    public JsonObject Attributes =>
        Written(Native.lk_var_attributes) is { Length: > 0 } json ? JsonNode.Parse(json)!.AsObject() : [];

    internal nint Pointer { get; }

    private (DataType Elements, Shape Shape, bool IsBatched) Type
    {
        get
        {
            DataType elements;
            lk_shape shape;
            bool isBatched;
            Native.lk_var_type(this, &elements, &shape, &isBatched);
            return (elements, Shape.From(&shape), isBatched);
        }
    }

    /// <summary>A copy of a parameter's values.</summary>
    public T[] Read<T>() where T : unmanaged
    {
        Element<T>.Expect(DataType);
        var values = new T[Math.Max(Shape.Size, 0)];
        fixed (T* first = values)
        {
            Native.lk_parameter_read(this, first, Element<T>.Bytes(values.Length));
        }
        return values;
    }

    /// <summary>Gives a parameter these values. No function of its graph may be running meanwhile.</summary>
    public void Write<T>(T[] values) where T : unmanaged
    {
        Element<T>.Expect(DataType);
        fixed (T* first = values)
        {
            Native.lk_parameter_write(this, first, Element<T>.Bytes(values.Length));
        }
    }

    /// <summary>Changes the <c>rate</c> or the <c>seed</c> of a random op, for later functions and trainers.</summary>
    public void Set(object options) => Native.lk_var_set(this, Options.Text(options));

    /// <summary>Says which value this placeholder stands for, and so closes a cycle.</summary>
    public void ReplaceWith(Variable value) => Native.lk_replace_placeholder(this, value);

    /// <inheritdoc/>
    public bool Equals(Variable? other) => Graph == other?.Graph && Pointer == other.Pointer;

    /// <inheritdoc/>
    public override bool Equals(object? obj) => Equals(obj as Variable);

    /// <inheritdoc/>
    public override int GetHashCode() => Pointer.GetHashCode();

    /// <summary>Its name, or else its op's.</summary>
    public override string ToString() => Name ?? Op;

    private string Written(Writer write)
    {
        var text = new byte[write(this, null, 0) + 1];
        fixed (byte* first = text)
        {
            return Encoding.UTF8.GetString(first, (int)write(this, first, text.Length));
        }
    }
}
