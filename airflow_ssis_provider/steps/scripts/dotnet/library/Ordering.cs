// Text compared as Windows compares it. The host runs without ICU, whose order differs, so .NET itself is ordinal.
// Where the answer for some characters is not known, the step fails.
namespace Ssis;

/// Windows's "word sort": letters first without their accents and case, and hyphens and apostrophes only to break a tie.
class WordSort(bool ignoreCase, string culture) : StringComparer
{
    const string Order = " \t\n\v\f\r!\"#$%&()*,./:;?@[\\]^_`{|}~+<=>0123456789abcdefghijklmnopqrstuvwxyz";
    const string Minor = "'-";
    // In the order of their accents: acute, grave, circumflex, diaeresis, tilde, ring, cedilla.
    const string Accented = "áéíóúýàèìòùâêîôûäëïöüÿãñõåç", Bare = "aeiouyaeiouaeiouaeiouyanoac";

    public static WordSort Current(bool ignoreCase = false) => new(ignoreCase, CultureInfo.CurrentCulture.Name);

    public static int Compare(string a, string b, StringComparison how) => how >= StringComparison.Ordinal ? string.Compare(a, b, how)
        : new WordSort(IgnoresCase(how), how < StringComparison.InvariantCulture ? CultureInfo.CurrentCulture.Name : "").Compare(a, b);

    public static bool IgnoresCase(StringComparison how) => (int)how % 2 == 1;

    /// For keys of any type.
    public static Comparer<T> Of<T>() => Comparer<T>.Create((a, b) => Any(a, b));

    static int Any(object a, object b) => (a, b) switch
    {
        (string one, string other) => Current().Compare(one, other),
        (System.Runtime.CompilerServices.ITuple one, System.Runtime.CompilerServices.ITuple other) =>
            Enumerable.Range(0, one.Length).Select(place => Any(one[place], other[place])).FirstOrDefault(order => order != 0),
        _ => Comparer.Default.Compare(a, b),
    };

    public override int Compare(string a, string b)
    {
        if (a == null || b == null) return (a != null).CompareTo(b != null);
        if (string.Equals(a, b, ignoreCase ? StringComparison.OrdinalIgnoreCase : StringComparison.Ordinal)) return 0;
        string Major(string text) => string.Concat(text.Where(each => !Minor.Contains(each)));
        var (one, other) = (Major(a), Major(b));
        int By(Func<char, int> weight) => one.Zip(other, (x, y) => x == y ? 0 : weight(x).CompareTo(weight(y))).FirstOrDefault(order => order != 0);
        var order = By(Letter);
        if (order == 0 && one.Length != other.Length)
        {
            Letter((one.Length > other.Length ? one : other)[Math.Min(one.Length, other.Length)]);  // Windows might ignore it
            order = one.Length - other.Length;
        }
        if (order == 0) order = By(each => Accented.IndexOf(char.ToLowerInvariant(each)));
        if (order == 0 && !ignoreCase) order = By(each => char.IsUpper(each) ? 1 : 0);
        if (order == 0) order = Minors(a).SequenceCompareTo(Minors(b));
        return Math.Sign(order);
    }

    static ReadOnlySpan<int> Minors(string text) =>
        text.Select((each, place) => Minor.Contains(each) ? 2 * place + Minor.IndexOf(each) : -1).Where(weight => weight >= 0).ToArray();

    int Letter(char character)
    {
        var lower = char.ToLowerInvariant(character);
        var tailored = culture.Split('-')[0] switch { "sv" => lower is 'w' or > '~', "es" => lower == 'ñ', "fr" => lower > '~', _ => false };
        var weight = Order.IndexOf(Accented.IndexOf(lower) is >= 0 and var place ? Bare[place] : lower);
        return weight >= 0 && !tailored ? weight
            : throw Host.Refuse($"it is not known how Windows orders the character U+{(int)character:X4}; compare with StringComparison.Ordinal");
    }

    public override bool Equals(string a, string b) => a == null || b == null ? a == b
        : Searching.Agreed(a, b, (one, other) => string.Equals(one, other, Searching.Ordinal(ignoreCase)));

    public override int GetHashCode(string text) => Searching.Folded(text).GetHashCode(Searching.Ordinal(ignoreCase));
}

/// A search by culture is ordinal, but for the characters that Windows ignores, expands or combines.
static class Searching
{
    const string Expanded = "ßæÆœŒþÞ";
    static readonly string[] Expansions = ["ss", "ae", "AE", "oe", "OE", "th", "TH"];

    public static StringComparison Ordinal(bool ignoreCase) => ignoreCase ? StringComparison.OrdinalIgnoreCase : StringComparison.Ordinal;

    static bool IsIgnored(char each) => each == 0 || each > '~' && char.GetUnicodeCategory(each) is UnicodeCategory.Format or UnicodeCategory.NonSpacingMark;

    public static string Folded(string text) => !text.AsSpan().ContainsAnyExceptInRange('\u0001', '~') ? text
        : string.Concat(text.Select(each => IsIgnored(each) ? "" : Expanded.IndexOf(each) is >= 0 and var place ? Expansions[place] : each.ToString()));

    /// Give the ordinal answer, provided that those characters make no difference to it.
    public static bool Agreed(string text, string part, Func<string, string, bool> test)
    {
        var answer = test(text, part);
        return answer == test(Folded(text), Folded(part)) ? answer
            : throw Host.Refuse("the text has a character that Windows ignores or expands in a comparison; use StringComparison.Ordinal");
    }

    public static bool Test(string text, string part, StringComparison how, Func<string, string, StringComparison, bool> test) =>
        how >= StringComparison.Ordinal ? test(text, part, how) : Agreed(text, part, (one, other) => test(one, other, Ordinal(WordSort.IgnoresCase(how))));

    public static StringComparison For(string text, string part, StringComparison how)
    {
        Test(text, part, how, (one, other, way) => one.Contains(other, way));
        return Ordinal(WordSort.IgnoresCase(how));
    }
}

public static partial class Strings
{
    const StringComparison Culture = StringComparison.CurrentCulture;

    public static int Compare(string a, string b) => WordSort.Current().Compare(a, b);
    public static int Compare(string a, string b, bool ignoreCase) => WordSort.Current(ignoreCase).Compare(a, b);
    public static int Compare(string a, string b, bool ignoreCase, CultureInfo culture) => new WordSort(ignoreCase, culture.Name).Compare(a, b);
    public static int Compare(string a, string b, StringComparison how) => WordSort.Compare(a, b, how);
    public static int CompareTo(string self, string other) => Compare(self ?? throw new NullReferenceException(), other);
    public static bool Equals(string a, string b, StringComparison how) => a == null || b == null ? a == b : Searching.Test(a, b, how, string.Equals);
    public static bool StartsWith(string self, string part) => StartsWith(self, part, Culture);
    public static bool StartsWith(string self, string part, StringComparison how) => Searching.Test(self, part, how, (a, b, way) => a.StartsWith(b, way));
    public static bool EndsWith(string self, string part) => EndsWith(self, part, Culture);
    public static bool EndsWith(string self, string part, StringComparison how) => Searching.Test(self, part, how, (a, b, way) => a.EndsWith(b, way));
    public static int IndexOf(string self, string part) => IndexOf(self, part, 0, Culture);
    public static int IndexOf(string self, string part, int start) => IndexOf(self, part, start, Culture);
    public static int IndexOf(string self, string part, int start, int count) => self.IndexOf(part, start, count, Searching.For(self, part, Culture));
    public static int IndexOf(string self, string part, StringComparison how) => IndexOf(self, part, 0, how);
    public static int IndexOf(string self, string part, int start, StringComparison how) => self.IndexOf(part, start, Searching.For(self, part, how));
    public static int LastIndexOf(string self, string part) => LastIndexOf(self, part, Culture);
    public static int LastIndexOf(string self, string part, int start) => part == "" ? Math.Min(start, Math.Max(self.Length - 1, 0)) : self.LastIndexOf(part, start, Searching.For(self, part, Culture));
    public static int LastIndexOf(string self, string part, StringComparison how) => part == "" ? Math.Max(self.Length - 1, 0) : self.LastIndexOf(part, Searching.For(self, part, how));
}

[Replaces("System.StringComparer")]
public static class Comparers
{
    public static StringComparer get_CurrentCulture() => WordSort.Current();
    public static StringComparer get_CurrentCultureIgnoreCase() => WordSort.Current(ignoreCase: true);
    public static StringComparer get_InvariantCulture() => new WordSort(false, "");
    public static StringComparer get_InvariantCultureIgnoreCase() => new WordSort(true, "");
}

[Replaces("System.Linq.Enumerable")]
public static class Queries
{
    public static IOrderedEnumerable<T> OrderBy<T, K>(IEnumerable<T> items, Func<T, K> key) => items.OrderBy(key, WordSort.Of<K>());
    public static IOrderedEnumerable<T> OrderBy<T, K>(IEnumerable<T> items, Func<T, K> key, IComparer<K> order) => items.OrderBy(key, order ?? WordSort.Of<K>());
    public static IOrderedEnumerable<T> OrderByDescending<T, K>(IEnumerable<T> items, Func<T, K> key) => items.OrderByDescending(key, WordSort.Of<K>());
    public static IOrderedEnumerable<T> ThenBy<T, K>(IOrderedEnumerable<T> items, Func<T, K> key) => items.ThenBy(key, WordSort.Of<K>());
    public static IOrderedEnumerable<T> ThenByDescending<T, K>(IOrderedEnumerable<T> items, Func<T, K> key) => items.ThenByDescending(key, WordSort.Of<K>());
    public static T Min<T>(IEnumerable<T> items) => items.Min(WordSort.Of<T>());
    public static T Max<T>(IEnumerable<T> items) => items.Max(WordSort.Of<T>());
    public static K Min<T, K>(IEnumerable<T> items, Func<T, K> key) => Min(items.Select(key));
    public static K Max<T, K>(IEnumerable<T> items, Func<T, K> key) => Max(items.Select(key));
}

[Replaces("System.Array")]
public static class Arrays
{
    public static void Sort<T>(T[] items) => Array.Sort(items, WordSort.Of<T>());
}

[Replaces("System.Collections.ArrayList")]
public static class ArrayLists
{
    public static void Sort(ArrayList self) => self.Sort(WordSort.Of<object>());
}

[Replaces("System.Collections.Generic.List<String>")]
public static class StringLists
{
    public static void Sort(List<string> self) => self.Sort(WordSort.Current());
}
