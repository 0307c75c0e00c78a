// The rows of a Script Component. They cross a column at a time, as script_batches.py describes.
using System.Runtime.InteropServices;
using Ssis;

namespace Microsoft.SqlServer.Dts.Pipeline;

public class ColumnIsNullException() : ApplicationException("The column has a null value.");

public class DoesNotFitBufferException(string column) : ApplicationException($"The value is too large to fit in the column {column}.");

/// Whole numbers and Booleans are kept as longs, floating point as doubles, and all else as text or bytes.
class Column(object[] facts)
{
    static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

    public readonly string Name = (string)facts[0], Kind = (string)facts[1];
    public readonly bool IsWritten = (bool)facts[5];
    readonly char form = ((string)facts[2])[0];
    readonly int length = (int)facts[3];
    readonly Encoding blobEncoding = facts[1] is "DT_NTEXT" ? Encoding.Unicode : facts[1] is "DT_TEXT" ? Encoding.GetEncoding((int)facts[4]) : null;

    public bool[] Present = [];
    public long[] Numbers = [];
    public object[] Objects = [];

    public bool IsBlob => blobEncoding != null || Kind == "DT_IMAGE";
    bool IsFixed => form is 'i' or 'f';

    public void Clear(int count)
    {
        Present = new bool[count];
        if (IsFixed) Numbers = new long[count]; else Objects = new object[count];
    }

    public void Read(ref ReadOnlySpan<byte> data, int count)
    {
        Present = MemoryMarshal.Cast<byte, bool>(Take(ref data, count)).ToArray();
        if (IsFixed)
        {
            Numbers = MemoryMarshal.Cast<byte, long>(Take(ref data, 8 * count)).ToArray();
            return;
        }
        var offsets = MemoryMarshal.Cast<byte, int>(Take(ref data, 4 * count + 4));
        var bytes = Take(ref data, offsets[count]);
        Objects = new object[count];
        for (var row = 0; row < count; row++)
        {
            var cell = bytes[offsets[row]..offsets[row + 1]];
            if (Present[row]) Objects[row] = form == 'b' ? cell.ToArray() : blobEncoding?.GetBytes(Encoding.UTF8.GetString(cell)) ?? (object)Encoding.UTF8.GetString(cell);
        }
    }

    static ReadOnlySpan<byte> Take(ref ReadOnlySpan<byte> data, int size)
    {
        var taken = data[..size];
        data = data[((size + 7) & ~7)..];
        return taken;
    }

    public void Write(MemoryStream data, int count)
    {
        Put(data, MemoryMarshal.AsBytes(Present.AsSpan(0, count)));
        if (IsFixed)
        {
            Put(data, MemoryMarshal.AsBytes(Numbers.AsSpan(0, count)));
            return;
        }
        var (offsets, bytes) = (new int[count + 1], new System.Buffers.ArrayBufferWriter<byte>());
        for (var row = 0; row < count; row++)
        {
            if (Present[row] && form == 'b') System.Buffers.BuffersExtensions.Write(bytes, (byte[])Objects[row]);
            else if (Present[row]) Encoding.UTF8.GetBytes(Channel.Whole(Objects[row] as string ?? blobEncoding.GetString((byte[])Objects[row])), bytes);
            offsets[row + 1] = bytes.WrittenCount;
        }
        Put(data, MemoryMarshal.AsBytes(offsets.AsSpan()));
        Put(data, bytes.WrittenSpan);
    }

    public static void Put(MemoryStream data, ReadOnlySpan<byte> part)
    {
        data.Write(part);
        data.Write(new byte[-part.Length & 7]);
    }

    public void Set(int row, object value)
    {
        if (!IsWritten) throw new InvalidOperationException($"The column {Name} is read-only.");
        if (value == null) { }
        else if (form == 'i') Numbers[row] = value is int small ? small : value is ulong large ? (long)large : Convert.ToInt64(value);
        else if (form == 'f') Numbers[row] = BitConverter.DoubleToInt64Bits(Convert.ToDouble(value));
        else Objects[row] = value switch
        {
            string text when length > 0 && text.Length > length => throw new DoesNotFitBufferException(Name),
            byte[] bytes when length > 0 && bytes.Length > length => throw new DoesNotFitBufferException(Name),
            string => value,
            byte[] bytes => bytes.Clone(),
            decimal number => (Kind == "DT_CY" ? decimal.FromOACurrency(decimal.ToOACurrency(number)) : number).ToString(Invariant),
            DateTime moment => moment.ToString(Kind == "DT_DBDATE" ? "yyyy-MM-dd" : "yyyy-MM-dd HH:mm:ss.FFFFFFF", Invariant),
            DateTimeOffset moment => moment.ToString("yyyy-MM-dd HH:mm:ss.FFFFFFF zzz", Invariant),
            _ => value.ToString(),
        };
        Present[row] = value != null;
    }
}

public class PipelineBuffer
{
    static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

    internal Column[] Columns;
    internal int Row = -1, Count;
    internal Action Full;  // sends the rows of an asynchronous output
    internal Func<object, (int Group, byte Number)> Route;
    internal byte[][] Directions;  // for each exclusion group, the output of each row
    internal const int Capacity = 20_000;

    internal PipelineBuffer() { }

    public bool EndOfRowset { get; internal set; }
    public int RowCount => Count;
    public bool NextRow() => Row < Count && ++Row < Count;
    public void SetEndOfRowset() => EndOfRowset = true;

    public void AddRow()
    {
        if (EndOfRowset) throw new InvalidOperationException("A row cannot be added after SetEndOfRowset.");
        if (Count == Capacity) Full();
        Row = Count++;
    }

    internal void Direct(object output)
    {
        var (group, number) = Route(output);
        Directions[group][Current] = number;
    }

    int Current => (uint)Row < (uint)Count ? Row : throw new InvalidOperationException("There is no current row in the buffer.");

    public bool IsNull(int columnIndex) => !Columns[columnIndex].Present[Current];
    public void SetNull(int columnIndex) => Columns[columnIndex].Set(Current, null);

    long Number(int column) => IsNull(column) ? throw new ColumnIsNullException() : Columns[column].Numbers[Row];
    string Written(int column) => GetString(column) ?? throw new ColumnIsNullException();

    public bool GetBoolean(int columnIndex) => Number(columnIndex) != 0;
    public sbyte GetSByte(int columnIndex) => checked((sbyte)Number(columnIndex));
    public byte GetByte(int columnIndex) => checked((byte)Number(columnIndex));
    public short GetInt16(int columnIndex) => checked((short)Number(columnIndex));
    public ushort GetUInt16(int columnIndex) => checked((ushort)Number(columnIndex));
    public int GetInt32(int columnIndex) => checked((int)Number(columnIndex));
    public uint GetUInt32(int columnIndex) => checked((uint)Number(columnIndex));
    public long GetInt64(int columnIndex) => Number(columnIndex);
    public ulong GetUInt64(int columnIndex) => (ulong)Number(columnIndex);
    public double GetDouble(int columnIndex) => BitConverter.Int64BitsToDouble(Number(columnIndex));
    public float GetSingle(int columnIndex) => (float)GetDouble(columnIndex);
    public string GetString(int columnIndex) => IsNull(columnIndex) ? null : (string)Columns[columnIndex].Objects[Row];
    public byte[] GetBytes(int columnIndex) => IsNull(columnIndex) ? null : [.. (byte[])Columns[columnIndex].Objects[Row]];
    public Guid GetGuid(int columnIndex) => new(Written(columnIndex));
    public DateTime GetDateTime(int columnIndex) => DateTime.Parse(Written(columnIndex), Invariant);
    public DateTime GetDate(int columnIndex) => GetDateTime(columnIndex);
    public DateTimeOffset GetDateTimeOffset(int columnIndex) => DateTimeOffset.Parse(Written(columnIndex), Invariant);
    public TimeSpan GetTime(int columnIndex) => TimeSpan.Parse(Written(columnIndex), Invariant);

    public decimal GetDecimal(int columnIndex)
    {
        var number = decimal.Parse(Written(columnIndex), NumberStyles.Float, Invariant);
        return Columns[columnIndex].Kind == "DT_CY" ? decimal.FromOACurrency(decimal.ToOACurrency(number)) : number;
    }

    public object this[int columnIndex]
    {
        set => Columns[columnIndex].Set(Current, value);
        get => Columns[columnIndex].IsBlob ? new BlobColumn(this, columnIndex) : IsNull(columnIndex) ? null : Columns[columnIndex].Kind switch
        {
            "DT_BOOL" => GetBoolean(columnIndex),
            "DT_I1" => GetSByte(columnIndex),
            "DT_I2" => GetInt16(columnIndex),
            "DT_I4" => GetInt32(columnIndex),
            "DT_I8" => GetInt64(columnIndex),
            "DT_UI1" => GetByte(columnIndex),
            "DT_UI2" => GetUInt16(columnIndex),
            "DT_UI4" => GetUInt32(columnIndex),
            "DT_UI8" => GetUInt64(columnIndex),
            "DT_R4" => GetSingle(columnIndex),
            "DT_R8" => GetDouble(columnIndex),
            "DT_CY" or "DT_DECIMAL" or "DT_NUMERIC" => GetDecimal(columnIndex),
            "DT_STR" or "DT_WSTR" => GetString(columnIndex),
            "DT_BYTES" => GetBytes(columnIndex),
            "DT_GUID" => GetGuid(columnIndex),
            "DT_DBTIME" or "DT_DBTIME2" => GetTime(columnIndex),
            "DT_DBTIMESTAMPOFFSET" => GetDateTimeOffset(columnIndex),
            _ => (object)GetDateTime(columnIndex),
        };
    }
}

public class BlobColumn(PipelineBuffer buffer, int column)
{
    byte[] Bytes => buffer.GetBytes(column) ?? [];

    public bool IsNull => buffer.IsNull(column);
    public uint Length => (uint)Bytes.Length;
    public byte[] GetBlobData(int offset, int count) => Bytes[offset..(offset + count)];
    public void AddBlobData(byte[] data) => buffer[column] = (byte[])[.. Bytes, .. data];
    public void AddBlobData(byte[] data, int count) => AddBlobData(data[..count]);
    public void ResetBlobData() => buffer[column] = Array.Empty<byte>();
    public void SetNull() => buffer.SetNull(column);
}

/// The base of the classes that the designer writes, with a property for each column.
public class ScriptBuffer(PipelineBuffer Buffer, int[] BufferColumnIndexes, OutputNameMap OutputMap = null)
{
    protected PipelineBuffer Buffer = Buffer;
    protected int[] BufferColumnIndexes = BufferColumnIndexes;
    protected OutputNameMap OutputMap = OutputMap;

    protected object this[int ColumnIndex] { get => Buffer[BufferColumnIndexes[ColumnIndex]]; set => Buffer[BufferColumnIndexes[ColumnIndex]] = value; }
    protected bool IsNull(int ColumnIndex) => Buffer.IsNull(BufferColumnIndexes[ColumnIndex]);
    protected void SetNull(int ColumnIndex) => Buffer.SetNull(BufferColumnIndexes[ColumnIndex]);
    protected void DirectRow(string outputName) => Buffer.Direct(outputName);
    protected void DirectRow(int OutputID) => Buffer.Direct(OutputID);
    protected void AddRow() => Buffer.AddRow();
    protected bool NextRow() => Buffer.NextRow();
    protected bool EndOfRowset() => Buffer.EndOfRowset;
    protected void SetEndOfRowset() => Buffer.SetEndOfRowset();
}
