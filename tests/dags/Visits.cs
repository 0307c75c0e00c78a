using System.Collections.Generic;
using System.Data;
using System.Data.SqlClient;
using System.IO;

public class ScriptMain : Microsoft.SqlServer.Dts.Tasks.ScriptTask.VSTARTScriptObjectModelBase
{
    public void Fill()
    {
        Dts.Variables["items"].Value = new List<int> { 1, 2, 3 };
        Dts.Variables["seen"].Value = new DataTable { Columns = { "id" } };
    }

    public void Main()
    {
        var id = Dts.Variables["id"].Value;
        var seen = (DataTable)Dts.Variables["seen"].Value;
        seen.Rows.Add(id);
        var db = (SqlConnection)Dts.Connections["db"].AcquireConnection(null);
        new SqlCommand($"insert into scripted values ({id}, {seen.Rows.Count})", db).ExecuteNonQuery();

        var folder = (string)Dts.Variables["folder"].Value;
        if (!File.Exists($"{folder}/hold {id}")) return;
        File.Move($"{folder}/hold {id}", $"{folder}/holding {id}");
        while (true) System.Threading.Thread.Sleep(10);
    }
}
