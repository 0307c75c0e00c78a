// Drives one Script Component through one run of its data flow.
using Microsoft.SqlServer.Dts.Pipeline;
using Microsoft.SqlServer.Dts.Pipeline.Wrapper;
using Microsoft.SqlServer.Dts.Runtime;

namespace Ssis;

class Flow : IDTSComponentMetaData130
{
    /// A synchronous output has no buffer of its own. Python knows each by its place from 1, and the script by its id.
    record Output(int Place, int Id, string Name, int Group, PipelineBuffer Buffer);

    static readonly Dictionary<int, Flow> Running = [];
    public static Flow Opening;

    public readonly Variables ReadOnly, ReadWrite;
    readonly Execution execution;
    readonly ScriptComponent script;
    readonly string inputName;
    readonly int inputId;
    readonly PipelineBuffer input;
    readonly int received;  // how many of the input's columns come from Python; the rest are those of synchronous outputs
    readonly Output[] outputs;
    bool primed;

    public string Name { get; }
    public Ports InputCollection => new(_ => inputId);
    public Ports OutputCollection => new(OutputId);
    public RuntimeConnections RuntimeConnectionCollection { get; }
    public string GetErrorDescription(int code) => (string)Host.Ask("describe_error", code);
    public string GetIdentificationStringByID(int id) => (string)Host.Ask("name_column", id);

    public static object Serve(object[] message)
    {
        var (verb, number) = ((string)message[0], (int)message[1]);
        if (verb == "open")
        {
            Running[number] = new Flow(message[2..]);
            return null;
        }
        if (!Running.TryGetValue(number, out var flow)) return null;  // it has failed to open
        (Execution.Current, CultureInfo.CurrentCulture) = (flow.execution, flow.execution.Culture);
        if (verb == "rows") flow.Receive((int)message[2], Channel.Blob);
        else if (verb == "finish") flow.Finish();
        else if (verb == "settle") flow.Settle();
        else if (Running.Remove(number)) flow.execution.Close();
        flow.execution.Culture = CultureInfo.CurrentCulture;
        return null;
    }

    Flow(object[] facts)
    {
        static Column[] Columns(object all) => [.. all.ArrayOf<object[]>().Select(each => new Column(each))];
        execution = new Execution((object[])facts[0]);
        (Name, inputName, inputId, received) = ((string)facts[1], (string)facts[2], (int)facts[3], (int)facts[5]);
        input = new() { Columns = Columns(facts[4]), Route = Route };
        outputs = [.. facts[6].ArrayOf<object[]>().Select((each, place) =>
            new Output(place + 1, (int)each[0], (string)each[1], (int)each[2], each[3] == null ? null : new() { Columns = Columns(each[3]) }))];
        var variables = facts[7].ArrayOf<object[]>().ToLookup(each => (bool)each[2]);
        (ReadOnly, ReadWrite) = (new(variables[false]), new(variables[true]));
        RuntimeConnectionCollection = new(((Pairs)facts[8]).Items.ToDictionary(pair => (string)pair[0], pair => (string)pair[1]));
        Opening = this;
        script = (ScriptComponent)Activator.CreateInstance(execution.Script, nonPublic: true);
        script.AcquireConnections(null);
        script.PreExecute();
        execution.Culture = CultureInfo.CurrentCulture;
    }

    Output Find(object key) => outputs.FirstOrDefault(each => key is int id ? id == each.Id : key.Equals(each.Name))
        ?? throw Host.Refuse($"the component has no output {key}");

    public int OutputId(string name) => Find(name).Id;
    public int[] ColumnIndexes(int id) => [.. Enumerable.Range(0, (id == inputId ? input : Find(id).Buffer).Columns.Length)];

    (int, byte) Route(object key)
    {
        var output = Find(key);
        return (output.Group - 1, checked((byte)output.Place));
    }

    /// Not before the first rows come, since only then are the components after it ready.
    void Prime()
    {
        if (primed) return;
        primed = true;
        var made = Array.FindAll(outputs, each => each.Buffer != null);
        foreach (var output in made)
        {
            var buffer = output.Buffer;
            buffer.Full = () =>
            {
                if (buffer.Count > 0) Send(output.Place, buffer);
                (buffer.Row, buffer.Count) = (-1, 0);
                foreach (var column in buffer.Columns) column.Clear(PipelineBuffer.Capacity);
            };
            buffer.Full();
        }
        if (made.Length > 0) script.PrimeOutput(made.Length, [.. made.Select(each => each.Id)], [.. made.Select(each => each.Buffer)], new());
    }

    void Receive(int count, ReadOnlySpan<byte> data)
    {
        Prime();
        (input.Row, input.Count) = (-1, count);
        foreach (var column in input.Columns[..received]) column.Read(ref data, count);
        foreach (var column in input.Columns[received..]) column.Clear(count);
        input.Directions = [.. Enumerable.Range(0, outputs.Select(each => each.Group).DefaultIfEmpty().Max()).Select(_ => new byte[count])];
        script.ProcessInput(inputId, inputName, input, new());
        if (count > 0 && outputs.Any(each => each.Buffer == null)) Send(0, input);
    }

    static void Send(int place, PipelineBuffer buffer)
    {
        var data = new MemoryStream();
        foreach (var column in buffer.Columns.Where(each => each.IsWritten)) column.Write(data, buffer.Count);
        foreach (var directions in buffer.Directions ?? []) Column.Put(data, directions);
        Host.AskWith(["rows", place, buffer.Count], data.GetBuffer().AsSpan(0, (int)data.Length));
    }

    void Finish()
    {
        Prime();
        input.EndOfRowset = true;
        if (inputName != null) Receive(0, new byte[8 * received]);
        foreach (var output in outputs) output.Buffer?.Full();
    }

    void Settle()
    {
        script.PostExecute();
        script.ReleaseConnections();
        execution.End();
        execution.Open.Clear();
    }
}
