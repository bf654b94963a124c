using System.Runtime.CompilerServices;
using static Expect;

static class Lifetimes
{
    public static void AGraphLivesUntilItsLastUserGoes()
    {
        Function model = Functions.Scaling(), clone = model.Clone();
        Variable x = model.Inputs[0];
        Functions.Run(model, 1, 1);
        model.Dispose();
        model.Dispose();
        Memory.Managed();
        Throws<ObjectDisposedException>(() => Functions.Run(model, 1, 1));
        Throws<ObjectDisposedException>(() => model.Clone());
        Same(Functions.Run(clone, 1, 1), 2, 3);
        clone.Dispose();
        Throws<ObjectDisposedException>(() => _ = x.Name);
    }

    public static void DataKeepTheirValues()
    {
        Variable x = new Graph().Input("x", [1]);
        Value value = Value.FromBatch<float>([1], [1, 2, 3, 4]);
        Data data = new Data([x]).AddValue(x, value).Open(), part = data.HoldOut(0.5);
        float[] kept = data.Read(0, 2)[x].ToArray<float>();
        Array.ForEach<Resource>([value, x.Graph, data], each => each.Dispose());
        Same(part.Read(0, 2)[x].ToArray<float>().Concat(kept).Order(), 1, 2, 3, 4);
        part.Dispose();
        Throws<ObjectDisposedException>(() => value.ToArray<float>());
    }

    public static void TheCollectorFreesWhatIsForgotten()
    {
        const int Count = 1 << 20;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Forget()
        {
            var graph = new Graph();
            Variable y = graph.Input("x", [Count]) * graph.Parameter("w", [Count], new { init = 1 });
            var function = new Function([y], Device.Cpu);
            Value input = Value.FromBatch([Count], new float[Count]), output = function.Evaluate(input);
            long held = Memory.Native();
            GC.KeepAlive((function, input, output));
            return held;
        }

        Memory.Managed();
        long before = Memory.Native();
        That(Forget() - before >= 3 * Count * sizeof(float));
        Memory.Managed();
        That(Memory.Native() - before < Count * sizeof(float) / 2);
    }

    public static void ThreadsThatShareAFunctionTakeTurnsUntilItIsDisposed()
    {
        Function model = Functions.Scaling();
        int runs = 0;
        Task.WaitAll([.. Enumerable.Range(0, 4).Select(own => Task.Factory.StartNew(() =>
            Throws<ObjectDisposedException>(() =>
            {
                while (true)
                {
                    Same(Functions.Run(model, own, own), 2 * own, 3 * own);
                    if (Interlocked.Increment(ref runs) == 2000)
                    {
                        model.Dispose();
                    }
                }
            }), TaskCreationOptions.LongRunning))]);
    }
}
