// The interfaces through which a Script Component sees variables and connections.
namespace Microsoft.SqlServer.Dts.Runtime.Wrapper;

public interface IDTSVariable100
{
    string Name { get; }
    string Namespace { get; }
    string QualifiedName { get; }
    object Value { get; set; }
    object GetValueWithContext(object context);
    object GetSensitiveValue();
}

public interface IDTSVariables100 : IEnumerable
{
    IDTSVariable100 this[object index] { get; }
    int Count { get; }
    bool Contains(object index);
    void Unlock();
}

public interface IDTSVariableDispenser100
{
    bool Contains(string name);
    void LockForRead(string name);
    void LockForWrite(string name);
    void LockOneForRead(string name, ref IDTSVariables100 variables);
    void LockOneForWrite(string name, ref IDTSVariables100 variables);
    void GetVariables(out IDTSVariables100 variables);
}

public interface IDTSConnectionManager100
{
    string Name { get; }
    string ConnectionString { get; }
    object AcquireConnection(object transaction);
    void ReleaseConnection(object connection);
}
