using static Expect;

/// <summary>For the doubles of a host with three cards, of which the first is too old.</summary>
static class Gpus
{
    public static void ThePackagesPlugInTakesTheCardThatIsAskedFor()
    {
        Same(Device.List().Select(each => each.Device), Device.Cpu, Device.Gpu(1), Device.Gpu(2));
        That(Device.Describe().Contains("unusable"));
        Function model = Functions.Scaling();
        Same(Functions.Run(model.Clone(device: Device.Gpu(2)), 1, 2), 2, 6);
        Fails(Status.Device, "sm_50", () => Functions.Run(model.Clone(device: Device.Gpu(0)), 1, 2));
    }
}
