// What a Script Component derives from, and what it knows of itself. The wrappers that the designer has saved with
// the script are compiled as they are.
using Microsoft.SqlServer.Dts.Runtime.Wrapper;
using Microsoft.SqlServer.Dts.Tasks.ScriptTask;
using Ssis;

namespace Microsoft.SqlServer.Dts.Pipeline
{
    public class SSISScriptComponentEntryPointAttribute : Attribute;

    public class OutputNameMap;

    public class ScriptComponent
    {
        readonly Flow flow = Flow.Opening;

        public static object EvaluatorContext => null;
        public Wrapper.IDTSComponentMetaData100 ComponentMetaData => flow;
        public IDTSVariables100 ReadOnlyVariables => flow.ReadOnly;
        public IDTSVariables100 ReadWriteVariables => flow.ReadWrite;
        public IDTSVariableDispenser100 VariableDispenser { get; } = new Runtime.VariableDispenser();

        public virtual void AcquireConnections(object Transaction) { }
        public virtual void ReleaseConnections() { }
        public virtual void PreExecute() { }
        public virtual void PostExecute() { }
        public virtual void PrimeOutput(int Outputs, int[] OutputIDs, PipelineBuffer[] Buffers) { }
        public virtual void PrimeOutput(int Outputs, int[] OutputIDs, PipelineBuffer[] Buffers, OutputNameMap OutputMap) => PrimeOutput(Outputs, OutputIDs, Buffers);
        public virtual void ProcessInput(int InputID, PipelineBuffer Buffer) { }
        public virtual void ProcessInput(int InputID, string InputName, PipelineBuffer Buffer, OutputNameMap OutputMap) => ProcessInput(InputID, Buffer);

        public void Log(string MessageText, int DataCode, byte[] DataBytes) => Host.Log(MessageText);
        protected int[] GetColumnIndexes(int InputOrOutputID) => flow.ColumnIndexes(InputOrOutputID);
        protected int GetOutputID(OutputNameMap OutputMap, string OutputName) => flow.OutputId(OutputName);
    }
}

namespace Microsoft.SqlServer.Dts.Pipeline.Wrapper
{
    public interface IDTSComponentMetaData100
    {
        string Name { get; }
        Ports InputCollection { get; }
        Ports OutputCollection { get; }
        RuntimeConnections RuntimeConnectionCollection { get; }
        string GetErrorDescription(int hrError);

        void FireError(int ErrorCode, string SubComponent, string Description, string HelpFile, int HelpContext, out bool pbCancel)
        {
            EventsObjectWrapper.Fire("OnError", ErrorCode, SubComponent, Description);
            pbCancel = false;
        }

        void FireWarning(int WarningCode, string SubComponent, string Description, string HelpFile, int HelpContext) =>
            EventsObjectWrapper.Fire("OnWarning", WarningCode, SubComponent, Description);

        void FireInformation(int InformationCode, string SubComponent, string Description, string HelpFile, int HelpContext, ref bool pbFireAgain) =>
            EventsObjectWrapper.Fire("OnInformation", InformationCode, SubComponent, Description);
    }

    public interface IDTSComponentMetaData130 : IDTSComponentMetaData100
    {
        string GetIdentificationStringByID(int lID);
    }

    public record Port(int ID);

    public class Ports(Func<string, int> id)
    {
        public Port this[string name] => new(id(name));
    }

    public record RuntimeConnection(IDTSConnectionManager100 ConnectionManager);

    public class RuntimeConnections(Dictionary<string, string> managers)
    {
        public RuntimeConnection this[string name] => new(new Runtime.ConnectionManager(managers[name]));
        public RuntimeConnection GetObjectByID(int id) => this[$"#{id}"];
        public RuntimeConnection GetRuntimeConnectionByName(string name) => this[name];
    }
}
