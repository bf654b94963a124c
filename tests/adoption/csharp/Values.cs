using static Expect;

static class Values
{
    public static void ShapesAreValues()
    {
        Shape shape = [2, 3], free = [Shape.Free, 3], scalar = [];
        That(shape == Shape.Of([2, 3]) && shape != free && new HashSet<Shape> { shape }.Contains([2, 3]));
        Same([shape.Size, free.Size, scalar.Size], 6, -1, 1);
        Same([$"{free}"], "[-1, 3]");
        Fails(Status.Shape, "not 9", () => Shape.Of(new int[9]));
    }

    public static void EachTypeComesBack()
    {
        static void RoundTrip<T>(DataType type, params T[] samples) where T : unmanaged
        {
            using Value value = Value.FromBatch([1, 2], samples);
            That(value is { Count: 2, Samples: 2, IsSparse: false, Shape: [1, 2] } && value.DataType == type);
            Same(value.ToArray<T>(), samples);
            Same(value.ToArrays<T>()[1], samples[2..]);
        }

        RoundTrip(DataType.Float32, 1f, -2, 0.1f, float.NaN);
        RoundTrip(DataType.Float64, 1, -2, 0.1, 1e300);
        RoundTrip(DataType.Int32, 1, -2, 0, int.MaxValue);
        RoundTrip(DataType.Int64, 1, -2, 0, long.MaxValue);
        RoundTrip(DataType.Bool, true, false, false, true);
        Same(Value.FromBatch<float>([3], []).ToArray<float>());
    }

    public static void SequencesKeepTheirLengths()
    {
        using Value value = Value.FromSequences<float>([2], [[1, 2, 3, 4], [], [5, 6]]);
        Same(value.Lengths, 2, 0, 1);
        Same(value.ToArrays<float>().Select(steps => string.Concat(steps)), "1234", "", "56");
    }

    public static void SparseSamplesAreTheirDenseOnes()
    {
        using Value words = Value.OneHotSequences(3, [[2, -1], [0]]);
        That(words.IsSparse);
        Same(words.Lengths, 2, 1);
        Same(words.ToArray<float>(), 0, 0, 1, 0, 0, 0, 1, 0, 0);
        Same(words.ToIndices(), 2, -1, 0);

        using Value sparse = Value.Sparse<double>(3, [0, 2, 2, 3], [0, 2, 1], [0.5, 2, 3], lengths: [1, 2]);
        Same(sparse.ToArrays<double>()[1], 0, 0, 0, 0, 3, 0);
        using Value dense = Value.FromBatch<float>([2], [0, 7, 0, 0, 8, 9]);
        (int[] offsets, int[] indices, float[] values) = dense.ToSparse<float>();
        Same([.. offsets, .. indices, .. values.Select(each => (int)each)], 0, 1, 1, 3, 1, 0, 1, 7, 8, 9);
        Same(Value.Sparse<float>(2, [0, 0], [], []).ToSparse<float>().Offsets, 0, 0);
    }

    public static void WhatDoesNotFitIsRefused()
    {
        (string Says, Action Make)[] cases =
        [
            ("not whole samples of [2]", () => Value.FromBatch<float>([2], [1, 2, 3])),
            ("not whole samples of [0]", () => Value.FromBatch<float>([0], [])),
            ("not whole samples", () => Value.FromSequences<float>([2], [[1], [2]])),
            ("add up to 3", () => Value.OneHot(2, [0, 1], lengths: [3])),
            ("as many starts", () => Value.OneHotSequences(2, [[0], [1]], [true])),
            ("the index -2", () => Value.OneHot(2, [-2])),
            ("the last offset", () => Value.Sparse<float>(2, [0, 2], [0], [1])),
            ("the last offset", () => Value.Sparse<float>(2, [0, 2], [0, 1], [1])),
            ("must rise", () => Value.Sparse<float>(2, [0, 1_000_000, 1], [0], [1])),
            ("Float32, not Int32", () => Value.OneHot(2, [0]).ToArray<int>()),
            ("8 bytes, not 4", () => Value.OneHot(2, [0]).CopyTo<float>(new float[1])),
        ];
        Array.ForEach(cases, each => Fails(Status.Shape, each.Says, each.Make));
        Throws<ArgumentException>(() => Value.FromBatch<byte>([1], [1]), "Byte");
    }
}
