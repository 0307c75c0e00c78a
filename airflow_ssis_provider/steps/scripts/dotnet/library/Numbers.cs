// Floating point as the .NET Framework writes and reads it: to 15 digits (7 for a float) and only then rounded, with
// no negative zero, and with an error for what is too large.
using System.Numerics;
using System.Text.RegularExpressions;

namespace Ssis;

static class Floats
{
    static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;
    static readonly Regex Standard = new(@"^[A-Za-z]\d{0,2}$");

    public static string Format(double value, bool single, string format, IFormatProvider provider)
    {
        if (!double.IsFinite(value)) return value.ToString(provider);
        if (value == 0) value = 0;
        var (digits, most) = single ? (7, 9) : (15, 17);
        if (string.IsNullOrEmpty(format)) return value.ToString(single ? "G7" : "G15", provider);
        var letter = Standard.IsMatch(format) ? char.ToUpperInvariant(format[0]) : '\0';
        var precision = letter != 0 && format.Length > 1 ? int.Parse(format[1..]) : 0;
        if (letter == 'R')
        {
            var back = double.Parse(value.ToString($"G{digits}", Invariant), Invariant);
            return value.ToString($"G{((single ? (float)back : back) == value ? digits : most)}", provider);
        }
        if (letter == 'G' && precision == 0) return value.ToString($"{format[0]}{digits}", provider);
        if (letter == 'G' && precision >= digits) return value.ToString($"{format[0]}{Math.Min(precision, most)}", provider);
        var text = value.ToString($"E{(letter == 'E' && precision >= digits ? most : digits) - 1}", Invariant);
        if (Math.Abs(value) >= 1e28) return BigInteger.Parse(text, NumberStyles.Float, Invariant).ToString(format, provider);
        var scientific = letter is 'E' or 'G' || letter == 0 && format.Contains('E', StringComparison.OrdinalIgnoreCase);
        if (scientific && Math.Abs(value) < 1e-11) return value.ToString(format, provider);  // a decimal has too few places
        return decimal.Parse(text, NumberStyles.Float, Invariant).ToString(format, provider);
    }

    public const NumberStyles Usual = NumberStyles.Float | NumberStyles.AllowThousands;

    /// Whether the .NET Framework would have read this too. It takes the symbols only as they are spelt.
    public static bool Agrees(double value, string text, IFormatProvider provider) => double.IsFinite(value) || text.Trim() == value.ToString(provider);

    public static double Checked(double value, string text, IFormatProvider provider) => Agrees(value, text, provider) ? value
        : text.Any(char.IsDigit) ? throw new OverflowException("Value was either too large or too small.")
        : throw new FormatException("Input string was not in a correct format.");
}

[Replaces("System.Double")]
public static class Doubles
{
    public static string ToString(ref double value) => Floats.Format(value, false, null, null);
    public static string ToString(ref double value, string format) => Floats.Format(value, false, format, null);
    public static string ToString(ref double value, IFormatProvider provider) => Floats.Format(value, false, null, provider);
    public static string ToString(ref double value, string format, IFormatProvider provider) => Floats.Format(value, false, format, provider);
    public static double Parse(string text) => Parse(text, Floats.Usual, null);
    public static double Parse(string text, NumberStyles style) => Parse(text, style, null);
    public static double Parse(string text, IFormatProvider provider) => Parse(text, Floats.Usual, provider);
    public static double Parse(string text, NumberStyles style, IFormatProvider provider) => Floats.Checked(double.Parse(text, style, provider), text, provider);
    public static bool TryParse(string text, out double value) => TryParse(text, Floats.Usual, null, out value);

    public static bool TryParse(string text, NumberStyles style, IFormatProvider provider, out double value)
    {
        if (double.TryParse(text, style, provider, out value) && Floats.Agrees(value, text, provider)) return true;
        value = 0;
        return false;
    }
}

[Replaces("System.Single")]
public static class Singles
{
    public static string ToString(ref float value) => Floats.Format(value, true, null, null);
    public static string ToString(ref float value, string format) => Floats.Format(value, true, format, null);
    public static string ToString(ref float value, IFormatProvider provider) => Floats.Format(value, true, null, provider);
    public static string ToString(ref float value, string format, IFormatProvider provider) => Floats.Format(value, true, format, provider);
    public static float Parse(string text) => Parse(text, null);
    public static float Parse(string text, IFormatProvider provider) => (float)Floats.Checked(float.Parse(text, provider), text, provider);

    public static bool TryParse(string text, out float value)
    {
        if (float.TryParse(text, out value) && Floats.Agrees(value, text, null)) return true;
        value = 0;
        return false;
    }
}

/// Not every driver says how wide a column's numbers are, so a cast from object takes any width that fits.
[Replaces("Unbox")]
public static class Unboxing
{
    internal static bool IsWhole(object value) => value is int or long or short or byte;

    public static byte ToByte(object value) => IsWhole(value) ? Convert.ToByte(value) : (byte)value;
    public static short ToInt16(object value) => IsWhole(value) ? Convert.ToInt16(value) : (short)value;
    public static int ToInt32(object value) => IsWhole(value) ? Convert.ToInt32(value) : (int)value;
    public static long ToInt64(object value) => IsWhole(value) ? Convert.ToInt64(value) : (long)value;
    public static float ToSingle(object value) => value is double wide ? (float)wide : (float)value;
}

/// Where a double does not fit, the .NET Framework gives the least int or long, and .NET 10 the nearest.
public static class Casts
{
    public static double ForInt32(double value) => value < int.MaxValue + 1.0 ? value : int.MinValue;
    public static double ForInt64(double value) => value < long.MaxValue ? value : long.MinValue;
    public static double? ForInt32(double? value) => value is { } number ? ForInt32(number) : null;
    public static double? ForInt64(double? value) => value is { } number ? ForInt64(number) : null;
    public static double? Within<T>(double? value) where T : INumber<T>, IMinMaxValue<T> => value is { } number ? Within<T>(number) : null;

    public static double Within<T>(double value) where T : INumber<T>, IMinMaxValue<T> =>
        value > double.CreateChecked(T.MinValue) - 1 && value < double.CreateChecked(T.MaxValue) + 1 ? value
            : throw Host.Refuse($"a number is cast to {typeof(T).Name}, which cannot hold it; the result on Windows depends on the processor");
}
