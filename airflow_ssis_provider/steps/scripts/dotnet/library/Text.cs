// Every way in which a value of any type becomes text, since it may be a double, and in which a line ends.
using System.Runtime.CompilerServices;
using System.Xml.Linq;
using VB = Microsoft.VisualBasic;

namespace Ssis;

static class Text
{
    public const string NewLine = "\r\n";

    public static string Of(object value, string format = null, IFormatProvider provider = null) => value switch
    {
        null => "",
        string text => text,
        double number => Floats.Format(number, false, format, provider),
        float number => Floats.Format(number, true, format, provider),
        IFormattable other => other.ToString(format, provider),
        XNode or Exception => value.ToString().ReplaceLineEndings(NewLine),
        ITuple tuple => $"({string.Join(", ", Enumerable.Range(0, tuple.Length).Select(place => Of(tuple[place])))})",
        _ when value.GetType() is { Name: "KeyValuePair`2" } pair => $"[{Of(pair.GetProperty("Key").GetValue(value))}, {Of(pair.GetProperty("Value").GetValue(value))}]",
        _ => value.ToString(),
    };

    class Argument(object value) : IFormattable
    {
        public string ToString(string format, IFormatProvider provider) => Of(value, format, provider);
    }

    public static string Format(IFormatProvider provider, string format, params object[] values) =>
        string.Format(provider, format, values == null ? null : Array.ConvertAll(values, value => (object)new Argument(value)));
}

[Replaces("System.Object")]
public static class Objects
{
    public static string ToString(object value) => Text.Of(value ?? throw new NullReferenceException());
    public static string ToString(TypedReference value) => Text.Of(TypedReference.ToObject(value));
}

[Replaces("System.Environment")]
public static class Environments
{
    public static string get_NewLine() => Text.NewLine;
}

[Replaces("System.Text.Encoding")]
public static class Encodings
{
    /// That of every locale in cultures.txt.
    public static Encoding get_Default() => CultureInfo.CurrentCulture is UnknownCulture unknown ? throw unknown.Refusal() : Encoding.GetEncoding(1252);
    public static Encoding GetEncoding(int codePage) => codePage == 0 ? get_Default() : Encoding.GetEncoding(codePage);
}

[Replaces("System.String")]
public static partial class Strings
{
    public static string Concat(object a) => Text.Of(a);
    public static string Concat(object a, object b) => Text.Of(a) + Text.Of(b);
    public static string Concat(object a, object b, object c) => Text.Of(a) + Text.Of(b) + Text.Of(c);
    public static string Concat(object[] values) => Join<object>("", values);
    public static string Concat<T>(IEnumerable<T> values) => Join("", values);
    public static string Join<T>(string separator, IEnumerable<T> values) => string.Join(separator, values.Select(value => Text.Of(value)));

    /// The .NET Framework gives nothing at all if the first is null.
    public static string Join(string separator, object[] values) => values is [null, ..] ? "" : Join<object>(separator, values);

    public static string Format(string format, object a) => Text.Format(null, format, [a]);
    public static string Format(string format, object a, object b) => Text.Format(null, format, a, b);
    public static string Format(string format, object a, object b, object c) => Text.Format(null, format, a, b, c);
    public static string Format(string format, object[] values) => Text.Format(null, format, values);
    public static string Format(IFormatProvider provider, string format, object a) => Text.Format(provider, format, [a]);
    public static string Format(IFormatProvider provider, string format, object a, object b) => Text.Format(provider, format, a, b);
    public static string Format(IFormatProvider provider, string format, object a, object b, object c) => Text.Format(provider, format, a, b, c);
    public static string Format(IFormatProvider provider, string format, object[] values) => Text.Format(provider, format, values);
}

[Replaces("System.Text.StringBuilder")]
public static class Builders
{
    public static StringBuilder Append(StringBuilder self, object value) => self.Append(Text.Of(value));
    public static StringBuilder Append(StringBuilder self, double value) => self.Append(Text.Of(value));
    public static StringBuilder Append(StringBuilder self, float value) => self.Append(Text.Of(value));
    public static StringBuilder AppendLine(StringBuilder self) => self.Append(Text.NewLine);
    public static StringBuilder AppendLine(StringBuilder self, string text) => self.Append(text).Append(Text.NewLine);
    public static StringBuilder AppendFormat(StringBuilder self, string format, object a) => self.Append(Strings.Format(format, a));
    public static StringBuilder AppendFormat(StringBuilder self, string format, object a, object b) => self.Append(Strings.Format(format, a, b));
    public static StringBuilder AppendFormat(StringBuilder self, string format, object a, object b, object c) => self.Append(Strings.Format(format, a, b, c));
    public static StringBuilder AppendFormat(StringBuilder self, string format, object[] values) => self.Append(Strings.Format(format, values));
}

[Replaces("System.IO.TextWriter")]
public static class Writers
{
    static string Of(TextWriter self, object value) => Text.Of(value, null, self.FormatProvider);

    public static void Write(TextWriter self, object value) => self.Write(Of(self, value));
    public static void Write(TextWriter self, double value) => self.Write(Of(self, value));
    public static void Write(TextWriter self, float value) => self.Write(Of(self, value));
    public static void Write(TextWriter self, string format, object a) => Write(self, format, [a]);
    public static void Write(TextWriter self, string format, object a, object b) => Write(self, format, [a, b]);
    public static void Write(TextWriter self, string format, object a, object b, object c) => Write(self, format, [a, b, c]);
    public static void Write(TextWriter self, string format, object[] values) => self.Write(Text.Format(self.FormatProvider, format, values));
    public static void WriteLine(TextWriter self, object value) => self.WriteLine(Of(self, value));
    public static void WriteLine(TextWriter self, double value) => self.WriteLine(Of(self, value));
    public static void WriteLine(TextWriter self, float value) => self.WriteLine(Of(self, value));
    public static void WriteLine(TextWriter self, string format, object a) => WriteLine(self, format, [a]);
    public static void WriteLine(TextWriter self, string format, object a, object b) => WriteLine(self, format, [a, b]);
    public static void WriteLine(TextWriter self, string format, object a, object b, object c) => WriteLine(self, format, [a, b, c]);
    public static void WriteLine(TextWriter self, string format, object[] values) => self.WriteLine(Text.Format(self.FormatProvider, format, values));
}

[Replaces("System.Convert")]
public static class Converting
{
    public static string ToString(object value) => Text.Of(value);
    public static string ToString(double value) => Text.Of(value);
    public static string ToString(float value) => Text.Of(value);
    public static string ToString(object value, IFormatProvider provider) => Text.Of(value, null, provider);
    public static string ToString(double value, IFormatProvider provider) => Text.Of(value, null, provider);
    public static double ToDouble(string text) => ToDouble((object)text, null);
    public static double ToDouble(string text, IFormatProvider provider) => ToDouble((object)text, provider);
    public static double ToDouble(object value) => ToDouble(value, null);
    public static double ToDouble(object value, IFormatProvider provider) => value is string text ? Doubles.Parse(text, provider) : Convert.ToDouble(value, provider);
    public static float ToSingle(string text) => ToSingle((object)text);
    public static float ToSingle(object value) => value is string text ? Singles.Parse(text) : Convert.ToSingle(value);

    public static object ChangeType(object value, Type type) =>
        type == typeof(string) && value is double or float ? Text.Of(value) : type == typeof(double) && value is string ? ToDouble(value) : Convert.ChangeType(value, type);
}

[Replaces("Microsoft.VisualBasic.CompilerServices.Conversions")]
public static class BasicConversions
{
    public static string ToString(double value) => Text.Of(value);
    public static string ToString(float value) => Text.Of(value);
    public static string ToString(object value) => value is double or float ? Text.Of(value) : VB.CompilerServices.Conversions.ToString(value);
}

[Replaces("Microsoft.VisualBasic.CompilerServices.Operators")]
public static class BasicOperators
{
    static object Written(object value) => value is double or float ? Text.Of(value) : value;

    public static object ConcatenateObject(object a, object b) => VB.CompilerServices.Operators.ConcatenateObject(Written(a), Written(b));
}

[Replaces("Microsoft.VisualBasic.Strings")]
public static class BasicStrings
{
    /// A decimal with the same digits rounds as the .NET Framework's double does.
    static object Rounded(object value) =>
        value is double or float ? decimal.Parse(Text.Of(value, null, CultureInfo.InvariantCulture), NumberStyles.Float, CultureInfo.InvariantCulture) : value;

    public static char Chr(int code) => code is >= 0 and < 128 ? (char)code : Encodings.get_Default().GetString([checked((byte)code)])[0];
    public static int Asc(char letter) => letter < 128 ? letter : Encodings.get_Default().GetBytes([letter])[0];
    public static int Asc(string text) => string.IsNullOrEmpty(text) ? VB.Strings.Asc(text) : Asc(text[0]);

    public static string Format(object value, string style)
    {
        if (value is not (double or float)) return VB.Strings.Format(value, style);
        if (string.IsNullOrEmpty(style) || style.Equals("General Number", StringComparison.OrdinalIgnoreCase)) return Text.Of(value);
        var named = style.ToLowerInvariant() is "currency" or "fixed" or "standard" or "percent" or "scientific" or "yes/no" or "true/false" or "on/off";
        if (named) return VB.Strings.Format(Rounded(value), style);
        return style.EndsWith(" date", StringComparison.OrdinalIgnoreCase) || style.EndsWith(" time", StringComparison.OrdinalIgnoreCase)
            ? VB.Strings.Format(value, style) : Text.Of(value, style);
    }

    static VB.CompareMethod Agreed(string text, string part, VB.CompareMethod how)
    {
        if (how == VB.CompareMethod.Text) Searching.For(text ?? "", part ?? "", StringComparison.CurrentCultureIgnoreCase);
        return how;
    }

    public static int InStr(string text, string part, VB.CompareMethod how) => VB.Strings.InStr(text, part, Agreed(text, part, how));
    public static int InStr(int start, string text, string part, VB.CompareMethod how) => VB.Strings.InStr(start, text, part, Agreed(text, part, how));
    public static int InStrRev(string text, string part, int start, VB.CompareMethod how) => VB.Strings.InStrRev(text, part, start, Agreed(text, part, how));
    public static string[] Split(string text, string part, int limit, VB.CompareMethod how) => VB.Strings.Split(text, part, limit, Agreed(text, part, how));

    public static string Replace(string text, string part, string other, int start, int count, VB.CompareMethod how) =>
        VB.Strings.Replace(text, part, other, start, count, Agreed(text, part, how));

    public static string FormatNumber(object value, int digits, VB.TriState leadingZero, VB.TriState parentheses, VB.TriState groups) =>
        VB.Strings.FormatNumber(Rounded(value), digits, leadingZero, parentheses, groups);
}

[Replaces("Microsoft.VisualBasic.CompilerServices.Versioned")]
public static class BasicTests
{
    public static bool IsNumeric(object value) =>
        VB.CompilerServices.Versioned.IsNumeric(value) && !(value is string text && double.TryParse(text, NumberStyles.Any, null, out var number) && !Floats.Agrees(number, text, null));
}
