using System.Collections;
using System.Runtime.CompilerServices;

namespace Lockstep;

/// <summary>The sizes of one sample, such as <c>[3, 32, 32]</c>, without the batch and sequence axes.
/// The last axis is the one whose elements lie side by side: the reverse of CNTK's NDShape.</summary>
[CollectionBuilder(typeof(Shape), nameof(Of))]
public sealed class Shape : IReadOnlyList<int>, IEquatable<Shape>
{
    /// <summary>A size that each minibatch decides, or that a parameter's first use will.</summary>
    public const int Free = Native.LK_FREE;

    private readonly int[] sizes;

    private Shape(int[] sizes) => this.sizes = sizes;

    /// <summary>The number of axes. A scalar has none.</summary>
    public int Rank => sizes.Length;

    /// <summary>The number of elements, or <see cref="Free"/> if a size is.</summary>
    public long Size => sizes.Contains(Free) ? Free : sizes.Aggregate(1L, (all, size) => checked(all * size));

    /// <summary>The same as <see cref="Rank"/>, for a shape is the list of its sizes.</summary>
    public int Count => Rank;

    /// <summary>The size of an axis.</summary>
    public int this[int axis] => sizes[axis];

    /// <summary>A shape of these sizes.</summary>
    public static Shape Of(ReadOnlySpan<int> sizes) => sizes.Length <= Native.LK_MAX_RANK
        ? new(sizes.ToArray())
        : throw new LockstepException(Status.Shape, $"a shape has up to {Native.LK_MAX_RANK} axes, not {sizes.Length}");

    /// <summary>Whether the sizes are the same.</summary>
    public static bool operator ==(Shape? a, Shape? b) => Equals(a, b);

    /// <summary>Whether the sizes differ.</summary>
    public static bool operator !=(Shape? a, Shape? b) => !Equals(a, b);

    /// <inheritdoc/>
    public bool Equals(Shape? other) => other is not null && sizes.SequenceEqual(other.sizes);

    /// <inheritdoc/>
    public override bool Equals(object? obj) => Equals(obj as Shape);

    /// <inheritdoc/>
    public override int GetHashCode() => sizes.Aggregate(Rank, HashCode.Combine);

    /// <inheritdoc/>
    public override string ToString() => Options.Json(sizes);

    /// <inheritdoc/>
    public IEnumerator<int> GetEnumerator() => sizes.AsEnumerable().GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    internal static unsafe Shape From(lk_shape* shape) =>
        new(Array.ConvertAll(new Span<long>(shape->dims, shape->rank).ToArray(), size => checked((int)size)));

    internal unsafe lk_shape ToNative()
    {
        var shape = new lk_shape { rank = Rank };
        for (int i = 0; i < Rank; i++)
        {
            shape.dims[i] = sizes[i];
        }
        return shape;
    }
}
