using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.Json.Nodes;

/// <summary>Evaluates models, and writes what it found to found.json.</summary>
static class EightThreads
{
    const int Threads = 8, Requests = 6, Rounds = 6;

    /// <param name="plan">JSON: for each model, its `path`, the `runs` of a thread in a round, and
    /// whether to `leak`.</param>
    public static void Evaluate(string plan) => File.WriteAllText("found.json", JsonSerializer.Serialize(
        JsonNode.Parse(plan)!.AsArray()
            .Select(each => Measure((string)each!["path"]!, (int)each["runs"]!, (bool)each["leak"]!))));

    /// <summary>Requests differ in size. The first has 2 samples, or 2 sequences of 5 steps.</summary>
    static float[] Answer(Function model, int request, List<Minibatch>? leaked = null)
    {
        using var inputs = new Minibatch();
        foreach (Variable input in model.Inputs)
        {
            int[] lengths =
                [.. Enumerable.Range(0, 2 + request % 3).Select(i => input.IsSequence ? 5 - i * request % 5 : 1)];
            IEnumerable<int> places = Enumerable.Range(request, lengths.Sum() * (int)input.Shape.Size);
            float[] waves = [.. places.Select(place => (float)Math.Abs(Math.Sin(place * 0.37)))];
            inputs[input] = Value.FromBatch(input.Shape, waves, input.IsSequence ? lengths : null);
        }
        Minibatch outputs = model.Evaluate(inputs);
        using Minibatch? disposed = leaked is null ? outputs : null;
        leaked?.Add(outputs);
        return outputs[model.Outputs[0]].ToArray<float>();
    }

    static Span<int> Bits(float[] values) => MemoryMarshal.Cast<float, int>(values.AsSpan());

    static object Measure(string path, int runs, bool leak)
    {
        using Function model = Function.Load(File.ReadAllBytes(path), Device.Cpu);
        float[][] alone;
        using (Function own = Function.Load(path, Device.Cpu))
        {
            alone = [.. Enumerable.Range(0, Requests).Select(request => Answer(own, request))];
        }

        List<(long Managed, long Native)> memory = [];
        using var round = new Barrier(Threads, _ => memory.Add((Memory.Managed(), Memory.Native())));
        int same = 0;
        void Serve(int thread)
        {
            List<Minibatch>? leaked = leak ? [] : null;
            while (round.CurrentPhaseNumber < Rounds)
            {
                using (Function clone = model.Clone(ParameterCloning.Share))
                {
                    foreach (int request in Enumerable.Range(thread, runs).Select(i => i % Requests))
                    {
                        float[] got = Answer(clone, request, leaked);
                        Interlocked.Add(ref same, Bits(got).SequenceEqual(Bits(alone[request])) ? 1 : 0);
                    }
                }
                round.SignalAndWait();
            }
            GC.KeepAlive(leaked);
        }

        Thread[] threads = [.. Enumerable.Range(0, Threads).Select(thread => new Thread(() => Serve(thread)))];
        Array.ForEach(threads, thread => thread.Start());
        Array.ForEach(threads, thread => thread.Join());
        return new
        {
            first = alone[0],
            same,
            native = memory.Select(each => each.Native),
            managed = memory.Select(each => each.Managed),
        };
    }
}
