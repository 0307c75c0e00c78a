// What a Script Task knows as Dts.
using Microsoft.SqlServer.Dts.Runtime;
using Ssis;

namespace Microsoft.SqlServer.Dts.Runtime
{
    public enum DTSExecResult { Success, Failure, Completion, Canceled }
}

namespace Microsoft.SqlServer.Dts.Tasks.ScriptTask
{
    public class SSISScriptTaskEntryPointAttribute : Attribute;

    public class VSTARTScriptObjectModelBase
    {
        public ScriptObjectModel Dts { get; } = ScriptMainGlobals.Dts;
    }

    public class ScriptObjectModel
    {
        internal ScriptObjectModel(Variables variables) => Variables = variables;

        public Variables Variables { get; }
        public VariableDispenser VariableDispenser { get; } = new();
        public Connections Connections { get; } = new();
        public EventsObjectWrapper Events { get; } = new();
        public ScriptResults2005 Results { get; } = new();
        public int TaskResult { get; set; }
        public object ExecutionValue { get; set; }
        public object Transaction => null;  // every connection joins the step's

        public void Log(string messageText, int dataCode, byte[] dataBytes) => Host.Log(messageText);
    }

    public class ScriptResults2005
    {
        public int Success => 0;
        public int Failure => 1;
    }

    public class EventsObjectWrapper
    {
        internal EventsObjectWrapper() { }

        public bool FireError(int errorCode, string subComponent, string description, string helpFile, int helpContext)
        {
            Fire("OnError", errorCode, subComponent, description);
            return false;
        }

        public void FireWarning(int warningCode, string subComponent, string description, string helpFile, int helpContext) =>
            Fire("OnWarning", warningCode, subComponent, description);

        public void FireInformation(int informationCode, string subComponent, string description, string helpFile, int helpContext, ref bool fireAgain) =>
            Fire("OnInformation", informationCode, subComponent, description);

        public void FireProgress(string progressDescription, int percentComplete, int progressCountLow, int progressCountHigh, string subComponent, ref bool fireAgain) =>
            Host.Log($"{progressDescription}: {percentComplete}%");

        internal static void Fire(string name, int code, string subComponent, string description) =>
            Host.Ask("event", name, code, subComponent ?? "", description ?? "");
    }
}

namespace Ssis
{
    /// In SSIS 2005, ScriptMain has no base class, and Dts is a global.
    public static class ScriptMainGlobals
    {
        public static Microsoft.SqlServer.Dts.Tasks.ScriptTask.ScriptObjectModel Dts { get; internal set; }
    }
}

namespace System.AddIn
{
    /// Marks the script in SSIS 2008.
    public class AddInAttribute(string name) : Attribute
    {
        public string Name => name;
        public string Version { get; set; }
        public string Publisher { get; set; }
        public string Description { get; set; }
    }
}
