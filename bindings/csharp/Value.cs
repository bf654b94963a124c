namespace Lockstep;

/// <summary>The data of one variable: samples of one type and shape, dense or sparse, which may be grouped into
/// sequences. It has its own copy of them and never changes, so threads may share it.</summary>
public sealed unsafe class Value : Resource
{
    private const int EntryBytes = 16;

    internal Value(nint pointer) : base(Owning(pointer, out Action<long> weigh))
    {
        DataType type;
        lk_shape shape;
        bool isSparse;
        Native.lk_value_type(Handle, &type, &shape, &isSparse);
        (DataType, Shape, IsSparse) = (type, Shape.From(&shape), isSparse);
        Samples = checked((int)Native.lk_value_samples(Handle));
        weigh(isSparse ? Native.lk_value_entries(Handle) * EntryBytes : Samples * Shape.Size * sizeof(float));
    }

    /// <summary>Of its elements.</summary>
    public DataType DataType { get; }

    /// <summary>Of one sample.</summary>
    public Shape Shape { get; }

    /// <summary>Whether it holds only the entries that are not 0.</summary>
    public bool IsSparse { get; }

    /// <summary>Its samples, over all sequences.</summary>
    public int Samples { get; }

    /// <summary>Its sequences, or its samples if there are none.</summary>
    public int Count => (int)Native.lk_value_count(Handle);

    /// <summary>The length of each sequence.</summary>
    public IReadOnlyList<int> Lengths =>
        [.. Enumerable.Range(0, Count).Select(i => (int)Native.lk_value_length(Handle, i))];

    /// <summary>Dense samples.</summary>
    /// <param name="shape">Of one.</param>
    /// <param name="samples">One after the other.</param>
    /// <param name="lengths">To group them into sequences.</param>
    /// <param name="starts">Where it is false, a sequence continues the one at its place in the run before.</param>
    public static Value FromBatch<T>(Shape shape, ReadOnlySpan<T> samples, int[]? lengths = null, bool[]? starts = null)
        where T : unmanaged
    {
        lk_shape sizes = shape.ToNative();
        nint pointer;
        fixed (T* first = &Element<T>.First(samples))
        {
            Native.lk_value_from_array(Element<T>.Type, &sizes, first, SamplesIn(shape, samples.Length), &pointer);
        }
        return new Value(pointer).Grouped(lengths, starts);
    }

    /// <inheritdoc cref="FromBatch{T}(Shape, ReadOnlySpan{T}, int[], bool[])"/>
    public static Value FromBatch<T>(Shape shape, T[] samples, int[]? lengths = null, bool[]? starts = null)
        where T : unmanaged => FromBatch(shape, new ReadOnlySpan<T>(samples), lengths, starts);

    /// <summary>Dense sequences of any lengths.</summary>
    /// <param name="shape">Of one step.</param>
    /// <param name="sequences">For each, its steps one after the other.</param>
    /// <param name="starts">Where it is false, a sequence continues the one at its place in the run before.</param>
    public static Value FromSequences<T>(Shape shape, IReadOnlyList<T[]> sequences, bool[]? starts = null)
        where T : unmanaged =>
        FromBatch(shape, Joined(sequences), [.. sequences.Select(each => SamplesIn(shape, each.Length))], starts);

    /// <summary>Sparse one-hot vectors.</summary>
    /// <param name="classes">The length of one.</param>
    /// <param name="indices">Where each has its 1. An index of -1 gives zeros.</param>
    /// <param name="lengths">To group them into sequences.</param>
    /// <param name="starts">Where it is false, a sequence continues the one at its place in the run before.</param>
    public static Value OneHot(int classes, ReadOnlySpan<int> indices, int[]? lengths = null, bool[]? starts = null)
    {
        nint pointer;
        Native.lk_value_from_indices(classes, Widened(indices.ToArray()), indices.Length, &pointer);
        return new Value(pointer).Grouped(lengths, starts);
    }

    /// <summary>Sequences of sparse one-hot vectors, such as sentences by the numbers of their words.</summary>
    public static Value OneHotSequences(int classes, IReadOnlyList<int[]> sequences, bool[]? starts = null) =>
        OneHot(classes, Joined(sequences), [.. sequences.Select(each => each.Length)], starts);

    /// <summary>Sparse vectors, as the columns of a matrix in compressed sparse column form.</summary>
    /// <param name="width">The length of one.</param>
    /// <param name="offsets">Sample s has the entries from <c>offsets[s]</c> up to <c>offsets[s + 1]</c>.</param>
    /// <param name="indices">Each entry's place in its sample.</param>
    /// <param name="values">Each entry's value. Those at one place add up.</param>
    /// <param name="lengths">To group the samples into sequences.</param>
    /// <param name="starts">Where it is false, a sequence continues the one at its place in the run before.</param>
    public static Value Sparse<T>(
        int width, int[] offsets, int[] indices, T[] values, int[]? lengths = null, bool[]? starts = null)
        where T : unmanaged
    {
        if (offsets.Length == 0 || offsets[^1] != indices.Length || indices.Length != values.Length)
        {
            throw new LockstepException(Status.Shape, "the last offset must be the number of indices, and of values");
        }
        nint pointer;
        fixed (T* first = &Element<T>.First(values))
        {
            Native.lk_value_from_csc(Element<T>.Type, width, offsets, indices, first, offsets.Length - 1, &pointer);
        }
        return new Value(pointer).Grouped(lengths, starts);
    }

    /// <summary>Copies all samples out, dense, sequence after sequence. They must fill the destination.</summary>
    public void CopyTo<T>(Span<T> destination) where T : unmanaged
    {
        Element<T>.Expect(DataType);
        fixed (T* first = &Element<T>.First(destination))
        {
            Native.lk_value_to_array(Handle, first, Element<T>.Bytes(destination.Length));
        }
    }

    /// <summary>The same, as a new array.</summary>
    public T[] ToArray<T>() where T : unmanaged
    {
        var all = new T[Samples * Shape.Size];
        CopyTo<T>(all);
        return all;
    }

    /// <summary>The same, as an array for each sequence, or for each sample if there are none.</summary>
    public T[][] ToArrays<T>() where T : unmanaged
    {
        (T[] all, int end) = (ToArray<T>(), 0);
        return [.. Lengths.Select(length => all[end..(end += length * (int)Shape.Size)])];
    }

    /// <summary>The inverse of <see cref="OneHot"/>. It fails on a sample that is neither one-hot nor zeros.</summary>
    public int[] ToIndices()
    {
        var indices = new long[Samples];
        Native.lk_value_to_indices(Handle, indices, Samples);
        return Array.ConvertAll(indices, index => checked((int)index));
    }

    /// <summary>The inverse of <see cref="Sparse"/>, for dense values too.</summary>
    public (int[] Offsets, int[] Indices, T[] Values) ToSparse<T>() where T : unmanaged
    {
        Element<T>.Expect(DataType);
        nint entries = Native.lk_value_entries(Handle);
        (int[] offsets, int[] indices, T[] values) = (new int[Samples + 1], new int[entries], new T[entries]);
        fixed (T* first = &Element<T>.First(values))
        {
            Native.lk_value_to_csc(Handle, offsets, indices, first, entries);
        }
        return (offsets, indices, values);
    }

    /// <summary>Told of a value's weight, the collector frees forgotten ones before they fill the memory.</summary>
    private static Handle Owning(nint pointer, out Action<long> weigh)
    {
        long weight = 0;
        weigh = bytes => GC.AddMemoryPressure(weight = bytes + 1);
        return new Handle(pointer, own =>
        {
            Native.lk_value_destroy(own);
            if (weight > 0)
            {
                GC.RemoveMemoryPressure(weight);
            }
        });
    }

    private static int SamplesIn(Shape shape, int elements) => shape.Size > 0 && elements % shape.Size == 0
        ? (int)(elements / shape.Size)
        : throw new LockstepException(Status.Shape, $"{elements} values are not whole samples of {shape}");

    private static long[] Widened(int[] numbers) => Array.ConvertAll(numbers, number => (long)number);

    private static T[] Joined<T>(IReadOnlyList<T[]> sequences)
    {
        (var all, int end) = (new T[sequences.Sum(each => each.Length)], 0);
        foreach (T[] sequence in sequences)
        {
            sequence.CopyTo(all, end);
            end += sequence.Length;
        }
        return all;
    }

    private Value Grouped(int[]? lengths, bool[]? starts)
    {
        if (starts is not null && starts.Length != lengths?.Length)
        {
            throw new LockstepException(Status.Shape, "there must be as many starts as sequences");
        }
        if (lengths is not null)
        {
            Native.lk_value_set_sequences(Handle, Widened(lengths), starts, lengths.Length);
        }
        return this;
    }
}
