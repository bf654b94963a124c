namespace Lockstep;

public sealed partial class Variable
{
    /// <summary>Whether they are the same variable.</summary>
    public static bool operator ==(Variable? a, Variable? b) => Equals(a, b);

    /// <summary>Whether they are not the same variable.</summary>
    public static bool operator !=(Variable? a, Variable? b) => !Equals(a, b);

    /// <summary>See <see cref="Ops.Negate"/>.</summary>
    public static Variable operator -(Variable x) => Ops.Negate(x);

    /// <summary>See <see cref="Ops.Add"/>.</summary>
    public static Variable operator +(Variable a, Operand b) => Ops.Add(a, b);

    /// <summary>See <see cref="Ops.Add"/>.</summary>
    public static Variable operator +(double a, Variable b) => Ops.Add(a, b);

    /// <summary>See <see cref="Ops.Subtract"/>.</summary>
    public static Variable operator -(Variable a, Operand b) => Ops.Subtract(a, b);

    /// <summary>See <see cref="Ops.Subtract"/>.</summary>
    public static Variable operator -(double a, Variable b) => Ops.Subtract(a, b);

    /// <summary>See <see cref="Ops.Multiply"/>.</summary>
    public static Variable operator *(Variable a, Operand b) => Ops.Multiply(a, b);

    /// <summary>See <see cref="Ops.Multiply"/>.</summary>
    public static Variable operator *(double a, Variable b) => Ops.Multiply(a, b);

    /// <summary>See <see cref="Ops.Divide"/>.</summary>
    public static Variable operator /(Variable a, Operand b) => Ops.Divide(a, b);

    /// <summary>See <see cref="Ops.Divide"/>.</summary>
    public static Variable operator /(double a, Variable b) => Ops.Divide(a, b);
}
