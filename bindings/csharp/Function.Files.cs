namespace Lockstep;

public sealed unsafe partial class Function
{
    /// <summary>Loads a native, ONNX or CNTK model. Its format is told by its content.</summary>
    /// <param name="path">The file.</param>
    /// <param name="device">Where it will run.</param>
    /// <param name="options"><c>outputs</c>, names of outputs or nodes; <c>shapes</c>, where ONNX leaves them
    /// open.</param>
    public static Function Load(string path, Device? device = null, object? options = null) =>
        Load(result => Native.lk_model_load_with(path, Options.Text(options), result), device);

    /// <summary>Likewise from bytes, which are not needed afterwards.</summary>
    public static Function Load(ReadOnlySpan<byte> bytes, Device? device = null, object? options = null)
    {
        fixed (byte* pinned = &Element<byte>.First(bytes))
        {
            byte* first = pinned;
            int size = bytes.Length;
            return Load(result => Native.lk_model_load_memory_with(first, size, Options.Text(options), result), device);
        }
    }

    /// <summary>Saves it with its parameters. The file is replaced whole or not at all.</summary>
    public void Save(string path) => Native.lk_model_save(outputs, outputs.Length, path);

    /// <summary>Saves it as ONNX.</summary>
    /// <param name="path">The file.</param>
    /// <param name="options"><c>lengths</c>, <c>indices</c>, <c>external_data</c>.</param>
    public void Export(string path, object? options = null) =>
        Native.lk_model_export(outputs, outputs.Length, path, Options.Text(options));

    /// <summary>Takes the parameters of a stored model with the same structure.</summary>
    public void Restore(string path) => Native.lk_model_restore(outputs, outputs.Length, path);

    /// <summary>Saves the parameters alone, as a state_dict in safetensors.</summary>
    /// <param name="path">The file.</param>
    /// <param name="options"><c>rename</c>.</param>
    public void SaveWeights(string path, object? options = null) =>
        Native.lk_model_save_weights(outputs, outputs.Length, path, Options.Text(options));

    /// <summary>Takes the tensors of a safetensors file by their names.</summary>
    /// <param name="path">The file.</param>
    /// <param name="options"><c>strict</c>, <c>rename</c>.</param>
    /// <param name="log">It is told of the names that were passed over; by default stderr is.</param>
    public void LoadWeights(string path, object? options = null, Action<string>? log = null) => Callback.EachLine(
        log ?? Callback.Print,
        (each, user) => Native.lk_model_load_weights(outputs, outputs.Length, path, Options.Text(options), each, user));

    private static Function Load(Handle.Constructor load, Device? device)
    {
        using var graph = new Graph(load);
        nint count = Native.lk_model_output_count(graph.Handle);
        return new Function(graph.Listed(count, i => Native.lk_model_output(graph.Handle, i)), device);
    }
}
