namespace Lockstep;

/// <summary>What a report's scores are over. Later releases may add values.</summary>
public enum ReportKind
{
    /// <summary>One minibatch, before its update.</summary>
    Step = Native.LK_REPORT_STEP,
    /// <summary>The steps of an epoch that has just ended.</summary>
    Epoch = Native.LK_REPORT_EPOCH,
    /// <summary>The validation data.</summary>
    Validation = Native.LK_REPORT_VALIDATION,
    /// <summary>The test data, or all that an evaluator has been given.</summary>
    Test = Native.LK_REPORT_TEST,
}

/// <summary>Scores, which are the same on every rank. A mean over no samples is NaN.</summary>
public sealed record Report
{
    internal unsafe Report(lk_report* own)
    {
        (Kind, Step, Epoch, Rate) = (own->kind, own->step, own->epoch, own->rate);
        (Samples, Loss, Skipped, Improved) = (own->samples, own->loss, own->skipped, own->improved);
        Metrics = new Span<double>(own->metrics, (int)own->metric_count).ToArray();
    }

    /// <summary>What they are over.</summary>
    public ReportKind Kind { get; }

    /// <summary>The latest step, from 1.</summary>
    public long Step { get; }

    /// <summary>Its epoch, from 1.</summary>
    public long Epoch { get; }

    /// <summary>The first learner's at that step.</summary>
    public double Rate { get; }

    /// <summary>Of the loss, over all ranks.</summary>
    public long Samples { get; }

    /// <summary>Its mean.</summary>
    public double Loss { get; }

    /// <summary>Each one's mean over its own samples.</summary>
    public IReadOnlyList<double> Metrics { get; }

    /// <summary>A step that changed nothing, as it was not finite.</summary>
    public bool Skipped { get; }

    /// <summary>A validation that is the best so far.</summary>
    public bool Improved { get; }
}
