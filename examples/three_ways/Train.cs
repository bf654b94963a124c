// job.yaml, in C#. Its argument is the run's folder.
using Lockstep;

using var graph = new Graph(seed: 1);
Variable x = graph.Input("x", [16]), label = graph.Input("label", classes: 4);
Variable hidden = Ops.Dense(x, units: 32, activation: "relu", name: "hidden");
Variable thinned = Ops.Dropout(hidden, rate: 0.1, name: "thinned");
Variable scores = Ops.Dense(thinned, units: 4, name: "scores");
Variable loss = Ops.CrossEntropyWithSoftmax(scores, label);

using Data data = new Data([x, label]).AddSource(new { format = "synthetic", count = 512 }).Open();
using var session = new Session(scores, loss, metrics: [], new
{
    learner = new { type = "adam", rate = 0.01 },
    training = new { minibatch = 64, epochs = 2 },
    distributed = new { workers = 4 },
});
session.SetData("train", data);
try
{
    session.Run(args.FirstOrDefault());
    return 0;
}
catch (OperationCanceledException stop) // by a signal; the same command resumes
{
    if (Communicator.World.Rank == 0)
    {
        Console.Error.WriteLine(stop.Message);
    }
    return 75;
}
