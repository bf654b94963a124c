namespace Lockstep;

/// <summary>An input of an op: a variable or a number, which convert to it.</summary>
public readonly struct Operand
{
    private readonly double? number;

    private Operand(Variable? variable, double? number) => (Variable, this.number) = (variable, number);

    internal Variable? Variable { get; }

    /// <summary>A variable.</summary>
    public static implicit operator Operand(Variable variable) => new(variable, null);

    /// <summary>A number, which takes the type of the operands that it meets.</summary>
    public static implicit operator Operand(double number) => new(null, number);

    internal Variable In(Graph graph) =>
        Variable ?? graph.Constant(number ?? throw new ArgumentException("An op's input is null."));
}
