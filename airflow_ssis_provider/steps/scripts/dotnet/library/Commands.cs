// ADO.NET's connection, transaction and command, over the engine's sessions. Providers.cs gives them their usual names.
using System.Data;
using System.Data.Common;
using System.Text.RegularExpressions;

namespace Ssis;

public abstract class Link : DbConnection
{
    int? number;  // Python's, while it is open

    internal string Manager;
    internal Work Transaction;

    public override string ConnectionString { get; set { (field, Manager) = (value, null); } } = "";
    public override string Database => Part("Initial Catalog", "Database");
    public override string DataSource => Part("Data Source", "Server", "Address", "Addr", "Network Address", "DSN");
    public override string ServerVersion => throw Host.Refuse("a script cannot ask for the server's version");
    public override ConnectionState State => number == null ? ConnectionState.Closed : ConnectionState.Open;
    public override void ChangeDatabase(string databaseName) => throw Host.Refuse("a script cannot change a connection's database; open another");

    string Part(params string[] keys)
    {
        var parts = new DbConnectionStringBuilder { ConnectionString = ConnectionString };
        return keys.Where(parts.ContainsKey).Select(key => (string)parts[key]).FirstOrDefault("");
    }

    public override void Open()
    {
        if (number != null) throw new InvalidOperationException("The connection was not closed. The connection's current state is open.");
        if (Regex.IsMatch(Part("Provider") + Part("Driver"), @"\b(ACE|Jet|Excel|Access|Text)\b", RegexOptions.IgnoreCase))
            throw Host.Refuse("Office's drivers are not here; read a workbook or a text file with a Data Flow");
        number = (int)Host.Ask("connect", Manager, DataSource, Database);
    }

    public override void Close()
    {
        if (number != null) Host.Ask("disconnect", number);
        (number, Transaction) = (null, null);
    }

    protected override void Dispose(bool disposing)
    {
        if (disposing) Close();
    }

    internal abstract DbException Error(string message, int code);

    internal object Ask(string verb, params object[] arguments)
    {
        if (number == null) throw new InvalidOperationException("This needs an open and available Connection. The connection's current state is closed.");
        try { return Host.Ask([verb, number, .. arguments]); }
        catch (AnswerException error) { throw Error(error.Message, error.Number); }
    }

    internal T Begin<T>(T work, IsolationLevel level) where T : Work
    {
        if (Transaction != null) throw new InvalidOperationException("The connection does not support parallel transactions.");
        if (level is not (IsolationLevel.Unspecified or IsolationLevel.ReadCommitted or IsolationLevel.ReadUncommitted))
            throw Host.Refuse($"a transaction has the database's default isolation level, not {level}");
        Ask("begin");
        (work.Link, Transaction) = (this, work);
        return work;
    }
}

public abstract class Work : DbTransaction
{
    internal Link Link;

    protected override DbConnection DbConnection => Link.Transaction == this ? Link : null;
    public override IsolationLevel IsolationLevel => IsolationLevel.ReadCommitted;
    public override void Commit() => End(commit: true);
    public override void Rollback() => End(commit: false);

    void End(bool commit)
    {
        if (Link.Transaction != this) throw new InvalidOperationException("This transaction has completed; it is no longer usable.");
        Link.Transaction = null;
        Link.Ask("end", commit);
    }

    protected override void Dispose(bool disposing)
    {
        if (disposing && Link.Transaction == this) Rollback();
    }
}

public abstract class Command<TLink, TWork, TParameter, TParameters, TReader> : DbCommand
    where TLink : Link where TWork : Work where TParameter : Parameter, new() where TParameters : Parameters<TParameter>, new() where TReader : Reader, new()
{
    public override string CommandText { get; set; } = "";
    public override int CommandTimeout { get; set; } = 30;
    public override CommandType CommandType { get; set; } = CommandType.Text;
    public override bool DesignTimeVisible { get; set; }
    public override UpdateRowSource UpdatedRowSource { get; set; }
    public new TLink Connection { get; set; }
    public new TWork Transaction { get; set; }
    public new TParameters Parameters { get; } = new();

    protected override DbConnection DbConnection { get => Connection; set => Connection = (TLink)value; }
    protected override DbTransaction DbTransaction { get => Transaction; set => Transaction = (TWork)value; }
    protected override DbParameterCollection DbParameterCollection => Parameters;
    protected override DbParameter CreateDbParameter() => new TParameter();
    protected override DbDataReader ExecuteDbDataReader(CommandBehavior behavior) => ExecuteReader(behavior);

    public new TParameter CreateParameter() => new();
    public override void Cancel() { }
    public override void Prepare() { }
    public override int ExecuteNonQuery() => Execute(0).Changed;
    public override object ExecuteScalar() => Execute(1).Results is [{ Rows: [[var cell, ..], ..] } first, ..] ? Shapes.Typed(cell, Reader.TypeOf(first, 0)) : null;
    public new TReader ExecuteReader() => ExecuteReader(CommandBehavior.Default);

    public new TReader ExecuteReader(CommandBehavior behavior)
    {
        if (behavior.HasFlag(CommandBehavior.SchemaOnly)) throw Host.Refuse("a command cannot be run for its schema only; add WHERE 1 = 0");
        var (changed, results) = Execute(null);
        var reader = new TReader();
        reader.Start(results, changed, behavior.HasFlag(CommandBehavior.CloseConnection) ? Connection : null);
        return reader;
    }

    (int Changed, Table[] Results) Execute(int? rows)
    {
        if (Connection == null) throw new InvalidOperationException("Connection property has not been initialized.");
        if (CommandType == CommandType.TableDirect) throw Host.Refuse("CommandType.TableDirect is not supported; write a query");
        var (named, procedure) = (Connection is System.Data.SqlClient.SqlConnection, CommandType == CommandType.StoredProcedure);
        // Null, unlike DBNull, stands for no value: a procedure then takes its default.
        var given = Parameters.Cast<TParameter>().Where(each => each.Value != null || each.Direction != ParameterDirection.Input || !(procedure && named)).ToArray();
        if (given.FirstOrDefault(each => each.Value == null && each.Direction == ParameterDirection.Input) is { } missing)
            throw Connection.Error($"The parameterized query expects the parameter '{missing.ParameterName}', which was not supplied.", 8178);
        var sent = given.Select(each => new[] { each.ParameterName, each.Direction.ToString(), each.Kind?.Name, each.Sent() }).ToArray();
        var answer = (object[])Connection.Ask("execute", CommandText, procedure, named, sent, rows);
        foreach (var output in answer[2].ArrayOf<object[]>())
            given[(int)output[0]].Value = given[(int)output[0]].Kind is { } kind ? Shapes.Typed(output[1], kind) : Shapes.Cell(output[1]);
        return ((int)answer[0], [.. answer[1].ArrayOf<object[]>().Select(each => (Table)each[0] with { Types = each[1].ArrayOf<string>() })]);
    }
}

public abstract class Parameter : DbParameter
{
    /// The name of the type that the script has declared, in any of ADO.NET's enumerations.
    private protected string Declared;

    public override ParameterDirection Direction { get; set; } = ParameterDirection.Input;
    public override DbType DbType { get; set { (field, Declared) = (value, value.ToString()); } } = DbType.String;
    public override bool IsNullable { get; set; }
    public override string ParameterName { get; set; } = "";
    public override int Size { get; set; }
    public override byte Precision { get; set; }
    public override byte Scale { get; set; }
    public override string SourceColumn { get; set; }
    public override bool SourceColumnNullMapping { get; set; }
    public override object Value { get; set; }
    public override void ResetDbType() => Declared = null;

    internal Type Kind => Declared switch
    {
        null or "Variant" or "Object" => null,
        "Bit" or "Boolean" => typeof(bool),
        "TinyInt" or "Byte" or "UnsignedTinyInt" => typeof(byte),
        "SmallInt" or "Int16" => typeof(short),
        "Int" or "Integer" or "Int32" => typeof(int),
        "BigInt" or "Int64" => typeof(long),
        "Real" or "Single" => typeof(float),
        "Float" or "Double" => typeof(double),
        "Decimal" or "Numeric" or "Money" or "SmallMoney" or "Currency" => typeof(decimal),
        "Date" or "DBDate" or "DateTime" or "DateTime2" or "SmallDateTime" or "DBTimeStamp" => typeof(DateTime),
        "DateTimeOffset" => typeof(DateTimeOffset),
        "Time" or "DBTime" => typeof(TimeSpan),
        "UniqueIdentifier" or "Guid" => typeof(Guid),
        "Binary" or "VarBinary" or "LongVarBinary" or "Image" => typeof(byte[]),
        _ when Regex.IsMatch(Declared, "Char|Text|String|Xml") => typeof(string),
        _ => throw Host.Refuse($"a parameter of the type {Declared} is not supported"),
    };

    static DateTime WholeMinutes(DateTime moment) => moment.AddTicks(-(moment.Ticks % TimeSpan.TicksPerMinute));

    /// Convert the value as ADO.NET does before it sends one, which includes cutting it to its size.
    internal object Sent()
    {
        var value = Value is null or DBNull || Kind == null || Kind.IsInstanceOfType(Value) ? Value : Converting.ChangeType(Value, Kind);
        return value switch
        {
            string text when Size > 0 && text.Length > Size => text[..Size],
            byte[] bytes when Size > 0 && bytes.Length > Size => bytes[..Size],
            decimal number when Declared is "Money" or "SmallMoney" or "Currency" => Math.Round(number, 4, MidpointRounding.AwayFromZero),
            DateTime moment when Declared == "SmallDateTime" => WholeMinutes(new System.Data.SqlTypes.SqlDateTime(moment).Value.AddSeconds(30)),
            decimal number when Scale > 0 => Math.Round(number, Scale, MidpointRounding.AwayFromZero),
            DateTime moment when Declared is "Date" or "DBDate" && this is not System.Data.OleDb.OleDbParameter { OleDbType: System.Data.OleDb.OleDbType.Date } => new Day(moment),
            DateTime moment when Declared != "DateTime2" => new System.Data.SqlTypes.SqlDateTime(moment).Value,
            _ => value,
        };
    }
}

public abstract class Parameters<T> : DbParameterCollection where T : Parameter, new()
{
    readonly List<T> all = [];

    public new T this[int index] => all[index];
    public new T this[string parameterName] => IndexOf(parameterName) is >= 0 and var place ? all[place] : throw new IndexOutOfRangeException($"There is no parameter '{parameterName}'.");

    public T Add(T value)
    {
        all.Add(value);
        return value;
    }

    public T AddWithValue(string parameterName, object value) => Add(new T { ParameterName = parameterName, Value = value });

    public override int Count => all.Count;
    public override object SyncRoot => all;
    public override int Add(object value) => ((IList)all).Add(value);
    public override void AddRange(Array values) => all.AddRange(values.Cast<T>());
    public override void Clear() => all.Clear();
    public override bool Contains(object value) => all.Contains(value);
    public override bool Contains(string value) => IndexOf(value) >= 0;
    public override void CopyTo(Array array, int index) => ((IList)all).CopyTo(array, index);
    public override IEnumerator GetEnumerator() => all.GetEnumerator();
    public override int IndexOf(object value) => all.IndexOf((T)value);
    public override int IndexOf(string parameterName) => all.FindIndex(each => each.ParameterName.Equals(parameterName, StringComparison.OrdinalIgnoreCase));
    public override void Insert(int index, object value) => all.Insert(index, (T)value);
    public override void Remove(object value) => all.Remove((T)value);
    public override void RemoveAt(int index) => all.RemoveAt(index);
    public override void RemoveAt(string parameterName) => all.Remove(this[parameterName]);
    protected override DbParameter GetParameter(int index) => all[index];
    protected override DbParameter GetParameter(string parameterName) => this[parameterName];
    protected override void SetParameter(int index, DbParameter value) => all[index] = (T)value;
    protected override void SetParameter(string parameterName, DbParameter value) => all[IndexOf(parameterName)] = (T)value;
}
