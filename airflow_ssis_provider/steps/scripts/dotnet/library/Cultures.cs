// Builds cultures from cultures.txt, so that they depend on no version of ICU.
namespace Ssis;

/// A script can run in it, as long as nothing depends on the locale.
class UnknownCulture(string given) : CultureInfo("")
{
    public Exception Refusal() => Host.Refuse($"this depends on the locale {given}, whose formats are not known");

    public override string Name => throw Refusal();
    public override NumberFormatInfo NumberFormat => throw Refusal();
    public override DateTimeFormatInfo DateTimeFormat => throw Refusal();
}

[Replaces("System.Globalization.CultureInfo")]
public static class Cultures
{
    static readonly Dictionary<string, CultureInfo> Shared = new() { [""] = CultureInfo.InvariantCulture };
    static readonly string[][] Rows = [.. RealFile.ReadLines(AppContext.BaseDirectory + "cultures.txt").Where(line => line[0] != '#').Select(line => line.Split('|'))];

    public static CultureInfo GetCultureInfo(string name) => Shared.TryGetValue(name, out var known) ? known : Shared[name] = Fixed(Construct(name));
    public static CultureInfo GetCultureInfo(int id) => Fixed(Construct(id));
    public static TextInfo get_TextInfo(CultureInfo self) => self is UnknownCulture unknown ? throw unknown.Refusal() : self.TextInfo;
    public static CultureInfo CreateSpecificCulture(string name) => Construct(name);
    public static CultureInfo Construct(string name, bool useUserOverride) => Construct(name);
    public static CultureInfo Construct(int id) => Construct(id == 127 ? "" : id.ToString());

    public static CultureInfo Construct(string name)
    {
        if (name == "") return new CultureInfo("");
        var row = Rows.FirstOrDefault(row => row[0].Contains('-') && (row[1] == name || row[0].Equals(name, StringComparison.OrdinalIgnoreCase)));
        if (row == null) return new UnknownCulture(name);
        var culture = new CultureInfo(row[0]);
        culture.TextInfo.ListSeparator = row[2] == "," ? ";" : ",";
        SetNumbers(culture.NumberFormat, row);
        SetDates(culture.DateTimeFormat, row, Rows.First(language => language[0] == row[0][..2]));
        return culture;
    }

    static CultureInfo Fixed(CultureInfo culture) => culture is UnknownCulture ? culture : CultureInfo.ReadOnly(culture);

    static void SetNumbers(NumberFormatInfo numbers, string[] row)
    {
        var patterns = Array.ConvertAll(row[12].Split(' '), int.Parse);
        numbers.NumberDecimalSeparator = numbers.CurrencyDecimalSeparator = numbers.PercentDecimalSeparator = row[2];
        numbers.NumberGroupSeparator = numbers.CurrencyGroupSeparator = numbers.PercentGroupSeparator = row[3].Replace('_', '\u00a0');
        if (row[0] == "en-IN") numbers.NumberGroupSizes = numbers.CurrencyGroupSizes = numbers.PercentGroupSizes = [3, 2];
        (numbers.CurrencySymbol, numbers.CurrencyPositivePattern, numbers.CurrencyNegativePattern) = (row[11], patterns[0], patterns[1]);
        numbers.PercentPositivePattern = numbers.PercentNegativePattern = patterns[2];
        (numbers.PositiveInfinitySymbol, numbers.NegativeInfinitySymbol) = ("∞", "-∞");
    }

    static void SetDates(DateTimeFormatInfo dates, string[] row, string[] language)
    {
        dates.MonthNames = dates.MonthGenitiveNames = [.. language[1].Split(' '), ""];
        dates.AbbreviatedMonthNames = dates.AbbreviatedMonthGenitiveNames = [.. language[2].Split(' '), ""];
        (dates.DayNames, dates.AbbreviatedDayNames) = (language[3].Split(' '), language[4].Split(' '));
        (dates.ShortDatePattern, dates.LongDatePattern, dates.MonthDayPattern) = (row[4], row[5], row[6]);
        dates.YearMonthPattern = row[6].Contains("' de '") ? "MMMM' de 'yyyy" : "MMMM yyyy";
        (dates.LongTimePattern, dates.ShortTimePattern) = (row[7], row[7].Replace(":ss", ""));
        dates.DateSeparator = row[4].First(each => !char.IsLetter(each)).ToString();
        (dates.AMDesignator, dates.PMDesignator) = (row[8].Split(',')[0], row[8].Split(',')[1]);
        (dates.FirstDayOfWeek, dates.CalendarWeekRule) = ((DayOfWeek)int.Parse(row[9]), (CalendarWeekRule)int.Parse(row[10]));
    }
}

/// In the .NET Framework's invariant culture, a two-digit year is at most 2029.
[Replaces("System.Globalization.CultureInfo")]
public static class Invariants
{
    static readonly CultureInfo Culture = Make();

    static CultureInfo Make()
    {
        var culture = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        culture.DateTimeFormat.Calendar = new GregorianCalendar { TwoDigitYearMax = 2029 };
        return CultureInfo.ReadOnly(culture);
    }

    public static CultureInfo get_InvariantCulture() => Culture;
}

[Replaces("System.Globalization.DateTimeFormatInfo")]
public static class DateFormats
{
    public static DateTimeFormatInfo get_InvariantInfo() => Invariants.get_InvariantCulture().DateTimeFormat;
}
