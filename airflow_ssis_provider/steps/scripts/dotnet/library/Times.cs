// The .NET Framework rounds a fraction of a day or a second to whole milliseconds.
namespace Ssis;

[Replaces("System.TimeSpan")]
public static class Spans
{
    static TimeSpan Rounded(double value, int milliseconds) => TimeSpan.FromMilliseconds(checked((long)(value * milliseconds + (value >= 0 ? 0.5 : -0.5))));

    public static TimeSpan FromDays(double value) => Rounded(value, 86_400_000);
    public static TimeSpan FromHours(double value) => Rounded(value, 3_600_000);
    public static TimeSpan FromMinutes(double value) => Rounded(value, 60_000);
    public static TimeSpan FromSeconds(double value) => Rounded(value, 1000);
    public static TimeSpan FromMilliseconds(double value) => Rounded(value, 1);
}

[Replaces("System.DateTime")]
public static class Moments
{
    public static DateTime AddDays(ref DateTime self, double value) => self + Spans.FromDays(value);
    public static DateTime AddHours(ref DateTime self, double value) => self + Spans.FromHours(value);
    public static DateTime AddMinutes(ref DateTime self, double value) => self + Spans.FromMinutes(value);
    public static DateTime AddSeconds(ref DateTime self, double value) => self + Spans.FromSeconds(value);
    public static DateTime AddMilliseconds(ref DateTime self, double value) => self + Spans.FromMilliseconds(value);
}

[Replaces("System.DateTimeOffset")]
public static class Instants
{
    public static DateTimeOffset AddDays(ref DateTimeOffset self, double value) => self + Spans.FromDays(value);
    public static DateTimeOffset AddHours(ref DateTimeOffset self, double value) => self + Spans.FromHours(value);
    public static DateTimeOffset AddMinutes(ref DateTimeOffset self, double value) => self + Spans.FromMinutes(value);
    public static DateTimeOffset AddSeconds(ref DateTimeOffset self, double value) => self + Spans.FromSeconds(value);
    public static DateTimeOffset AddMilliseconds(ref DateTimeOffset self, double value) => self + Spans.FromMilliseconds(value);
}
