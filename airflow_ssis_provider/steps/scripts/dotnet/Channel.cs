// Messages to and from Python: two lengths, a JSON array whose first item is a verb, and raw bytes.
// This file is part of both the compiler and the library. channel.py and wire.py are its other end.
global using System;
global using System.Collections;
global using System.Collections.Generic;
global using System.Globalization;
global using System.IO;
global using System.Linq;
global using System.Text;
using System.Buffers;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Threading;

namespace Ssis;

/// Rows with column names: Python's Recordset. Types has the names of those that a driver has reported.
record Table(string[] Columns, object[][] Rows, string[] Types = null);

/// A date with no time.
record Day(DateTime Moment);

/// Python's dict.
record Pairs(object[][] Items);

static class Channel
{
    static readonly Stream Input = new BufferedStream(Console.OpenStandardInput(), 1 << 16);
    static readonly Stream Output = Console.OpenStandardOutput();
    static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

    /// The raw bytes of the last message.
    public static byte[] Blob;

    [DllImport("libc")] static extern int getppid();
    [DllImport("libc")] static extern void _exit(int code);

    /// A busy script reads no input, and so would not notice that its task has been killed.
    public static void EndWith(int parent) => new Thread(() =>
    {
        while (getppid() == parent) Thread.Sleep(200);
        _exit(1);
    }) { IsBackground = true }.Start();

    public static object[] Receive()
    {
        Span<byte> head = stackalloc byte[8];
        if (Input.ReadAtLeast(head, 8, throwOnEndOfStream: false) < 8) _exit(0);
        var json = new byte[BitConverter.ToInt32(head)];
        Blob = new byte[BitConverter.ToInt32(head[4..])];
        Input.ReadExactly(json);
        Input.ReadExactly(Blob);
        using var document = JsonDocument.Parse(json);
        return (object[])Read(document.RootElement);
    }

    public static void Send(object[] message, ReadOnlySpan<byte> blob = default)
    {
        var json = Json(message);
        Output.Write([.. BitConverter.GetBytes(json.Length), .. BitConverter.GetBytes(blob.Length), .. json]);
        if (blob.Length > 0) Output.Write(blob);
    }

    public static ReadOnlySpan<byte> Json(object value)
    {
        var buffer = new ArrayBufferWriter<byte>();
        using (var writer = new Utf8JsonWriter(buffer)) Write(writer, value);
        return buffer.WrittenSpan;
    }

    public static T[] ArrayOf<T>(this object items) => Array.ConvertAll((object[])items, item => (T)item);

    static object Read(JsonElement json)
    {
        switch (json.ValueKind)
        {
            case JsonValueKind.Null: return null;
            case JsonValueKind.String: return json.GetString();
            case JsonValueKind.Number:
                return json.TryGetInt32(out var small) ? small : json.TryGetInt64(out var large) ? large : (object)json.GetDecimal();
            case JsonValueKind.Array:
                var (items, place) = (new object[json.GetArrayLength()], 0);
                foreach (var item in json.EnumerateArray()) items[place++] = Read(item);
                return items;
            case JsonValueKind.Object:
                var tagged = json.EnumerateObject().First();
                return Untagged(tagged.Name, Read(tagged.Value));
            default: return json.GetBoolean();
        }
    }

    static object Untagged(string tag, object held) => tag switch
    {
        "double" => double.Parse((string)held, Invariant),
        "decimal" => decimal.Parse((string)held, Invariant),
        "datetime" => DateTime.Parse((string)held, Invariant),
        "instant" => DateTimeOffset.Parse((string)held, Invariant),
        "ticks" => new TimeSpan(Convert.ToInt64(held)),
        "guid" => new Guid((string)held),
        "bytes" => Convert.FromBase64String((string)held),
        "pairs" => new Pairs(held.ArrayOf<object[]>()),
        _ => new Table(((object[])held)[0].ArrayOf<string>(), ((object[])held)[1].ArrayOf<object[]>()),
    };

    static void Write(Utf8JsonWriter json, object value)
    {
        switch (value)
        {
            case null or DBNull: json.WriteNullValue(); break;
            case string or char: json.WriteStringValue(Whole(value.ToString())); break;
            case bool flag: json.WriteBooleanValue(flag); break;
            case ulong number: json.WriteNumberValue(number); break;
            case int or long or short or byte or sbyte or ushort or uint or Enum: json.WriteNumberValue(Convert.ToInt64(value)); break;
            case Array items and not byte[]:
                json.WriteStartArray();
                foreach (var item in items) Write(json, item);
                json.WriteEndArray();
                break;
            default:
                var (tag, held) = Tagged(value);
                json.WriteStartObject();
                json.WritePropertyName(tag);
                Write(json, held);
                json.WriteEndObject();
                break;
        }
    }

    /// Half of a surrogate pair would arrive as U+FFFD.
    public static string Whole(string text)
    {
        if (text.AsSpan().ContainsAnyInRange('\ud800', '\udfff') && Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(text)) != text)
            throw new NotSupportedException("text with half of a surrogate pair cannot leave a script");
        return text;
    }

    static (string, object) Tagged(object value) => value switch
    {
        double or float => ("double", ((IFormattable)value).ToString("R", Invariant)),
        decimal number => ("decimal", number.ToString(Invariant)),
        DateTime moment => ("datetime", moment.ToString("yyyy-MM-dd HH:mm:ss.FFFFFFF", Invariant)),
        DateTimeOffset moment => ("datetime", moment.ToString("yyyy-MM-dd HH:mm:ss.FFFFFFFzzz", Invariant)),
        Day day => ("date", day.Moment.ToString("yyyy-MM-dd", Invariant)),
        TimeSpan span => ("ticks", span.Ticks),
        Guid guid => ("guid", guid.ToString()),
        byte[] bytes => ("bytes", Convert.ToBase64String(bytes)),
        Pairs pairs => ("pairs", pairs.Items),
        Table table => ("table", new object[] { table.Columns, table.Rows }),
        _ => throw new NotSupportedException($"a {value.GetType().Name} cannot leave a script"),
    };
}
