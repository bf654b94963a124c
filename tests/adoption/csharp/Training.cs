using System.Diagnostics;
using static Expect;

/// <summary>These run on any number of ranks, in a folder that has the example's job.</summary>
static class Training
{
    static readonly Communicator World = Communicator.World;

    /// <summary>(w - 3)^2, with w at 0. A step at the rate 0.25 halves the distance.</summary>
    static (Variable W, Variable Loss, Minibatch Points) Line()
    {
        var graph = new Graph();
        Variable x = graph.Input("x", [1]), w = graph.Parameter("w", [1], new { init = 0 });
        return (w, Ops.ReduceSum(Ops.Square(w * x - 3)), new() { [x] = Value.FromBatch<float>([1], [1, 1, 1, 1]) });
    }

    static (Variable W, Session Session) LineSession(long steps)
    {
        (Variable w, Variable loss, Minibatch points) = Line();
        var session = new Session(loss, loss, [], new
        {
            learner = new { type = "sgd", rate = 0.25 },
            training = new { minibatch = 4, steps },
        }, Device.Cpu, _ => { });
        session.SetData("train", points);
        points.Dispose();
        return (w, session);
    }

    public static void StepsGiveTheJobsWeights()
    {
        static (Data Data, Function Model, Trainer Trainer) Build()
        {
            using var graph = new Graph(seed: 1);
            Variable x = graph.Input("x", [16]), label = graph.Input("label", classes: 4);
            Variable hidden = Ops.Dense(x, 32, activation: "relu", name: "hidden");
            Variable scores = Ops.Dense(Ops.Dropout(hidden, 0.1, name: "thinned"), 4, name: "scores");
            object options = new { learner = new { type = "adam", rate = 0.01f }, distributed = new { workers = 4 } };
            return (new Data([x, label]).AddSource(new { format = "synthetic", count = 512 }).Open(),
                new Function([scores]), new Trainer(Ops.CrossEntropyWithSoftmax(scores, label), [], options));
        }

        for (int epoch = 0; epoch < 2; epoch++)
        {
            (Data data, Function model, Trainer trainer) = Build();
            trainer.Restore("checkpoints");
            That(trainer.Position == (8 * epoch, epoch, 0));
            for (int first = 0; first < data.Count; first += 64)
            {
                trainer.Step(data.Read(first, 64, epoch));
                GC.Collect();
            }
            trainer.EndEpoch();
            trainer.Save("checkpoints");
            trainer.Store();
            model.Save(Path.Combine(Directory.CreateDirectory($"steps{World.Rank}").FullName, "model.safetensors"));
        } // the trainers are left for the end of the process
    }

    public static void ReportsHaveTheScores()
    {
        (Variable w, Variable loss, Minibatch points) = Line();
        using var trainer = new Trainer(loss, [loss + 1], new { learner = new { type = "sgd", rate = 0.25 } });
        Report first = trainer.Step(points);
        That(first is { Kind: ReportKind.Step, Step: 1, Epoch: 1, Rate: 0.25, Samples: 4, Loss: 9, Metrics: [10] });
        Fails(Status.Argument, "no inputs", () => trainer.Step(new Minibatch()));
        using var evaluator = new Evaluator(loss, []);
        trainer.SetRate(0.125);
        trainer.Step(points);
        trainer.Store();
        Same(w.Read<float>(), 1.875f);
        That(evaluator.Step(points).Loss == 9);
        evaluator.Reset();
        That(evaluator.Step(points) is { Kind: ReportKind.Test, Samples: 4, Loss: 1.125 * 1.125, Skipped: false });
    }

    public static void CallbacksOutliveTheirReferences()
    {
        (Variable w, Session session) = LineSession(100);
        List<double> losses = [];
        session.AddWriter(report => losses.AddRange(report.Kind == ReportKind.Step ? [report.Loss] : []));
        session.AddCallback(report =>
        {
            GC.Collect();
            if (report is { Kind: ReportKind.Step, Step: 2 })
            {
                session.Finish();
            }
        });
        That((int)session.Run()["steps"]! == 2);
        Same(w.Read<float>(), 2.25f);
        Same(losses, World.Rank == 0 ? [9, 2.25] : []);
    }

    public static void ACallbacksExceptionReachesAllRanks()
    {
        using Session session = LineSession(100).Session;
        session.AddCallback(_ => That(World.Rank != World.Size - 1, "my own"));
        bool isOwn = World.Rank == World.Size - 1;
        Exception error = Throws<Exception>(() => session.Run(), isOwn ? "my own" : "a callback failed");
        That(error is LockstepException != isOwn);
    }

    public static void ATokenOrASignalStopsWithACheckpoint()
    {
        using var source = new CancellationTokenSource();
        (string Folder, Action Stop, CancellationToken Token)[] cases =
        [
            ("token", source.Cancel, source.Token),
            ("signal", () => Process.Start("sh", ["-c", $"kill -TERM {Environment.ProcessId}"]), default),
            ("before", () => { }, new CancellationToken(canceled: true)),
        ];
        foreach ((string folder, Action stop, CancellationToken token) in cases)
        {
            using Session session = LineSession(1_000_000_000).Session;
            session.AddCallback(report =>
            {
                if (World.Rank == 0 && report is { Kind: ReportKind.Step, Step: 2 })
                {
                    stop();
                }
            });
            OperationCanceledException stopped = Throws<OperationCanceledException>(() => session.Run(folder, token));
            That(World.Rank != 0 || stopped.CancellationToken == token);
            That(folder == "before" || Directory.EnumerateFileSystemEntries($"{folder}/checkpoints").Any());
        }
    }

    public static void JobsTakeOverrides()
    {
        List<string> lines = [];
        object[] sources = [new { format = "synthetic", count = 7 }];
        Dictionary<string, object?> overrides = new() { ["data.test"] = sources };
        using var job = new Job("job.yaml", overrides, log: lines.Add);
        That((string)job.Train("job")["status"]! == "finished" && (int)job.Evaluate("job")["samples"]! == 7);
        That(lines.Count > 0 == (World.Rank == 0));
        using var session = new Session(job);
        That((int)session.Run()["steps"]! == 16);
        overrides["learner.rat"] = 1;
        Fails(Status.Argument, "rate", () => _ = new Job("job.yaml", overrides));
    }

    public static void CollectivesCombineTheRanks()
    {
        long[] sum = [1], most = [World.Rank], last = [World.Rank];
        World.AllReduce(sum);
        World.AllReduce(most, Reduction.Max);
        World.Broadcast(last, World.Size - 1);
        World.Barrier();
        Same([sum[0], most[0], last[0]], World.Size, World.Size - 1, World.Size - 1);
        Same(World.AllGather([World.Rank]), [.. Enumerable.Range(0, World.Size)]);
    }
}

static class Crash
{
    public static void OneRankThrowsWhileTheOthersWait()
    {
        Communicator world = Communicator.Join(TimeSpan.FromHours(1));
        That(world.Rank != 1, "a crash");
        world.Barrier();
    }
}
