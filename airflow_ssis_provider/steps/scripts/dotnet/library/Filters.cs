// A table filters and sorts text by culture, which here is ordinal. Where Windows could answer otherwise, the step fails.
using System.Data;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;

namespace Ssis;

static class Filters
{
    const RegexOptions AnyCase = RegexOptions.IgnoreCase | RegexOptions.CultureInvariant;
    static readonly Regex Token = new(@"'(?:[^']|'')*'|\[(?:\\.|[^\]])*\]|`[^`]*`|<>|\w+|\S");

    static string[] Tokens(string expression) => [.. Token.Matches(expression ?? "").Select(each => each.Value)];

    static bool IsText(DataTable table, string token) =>
        table.Columns[token[0] is '[' or '`' ? Regex.Replace(token[1..^1], @"\\(.)", "$1") : token]?.DataType.Name is "String" or "Object" or "Char";

    static bool Is(string token, string words) => Regex.IsMatch(token, $"^(?:{words})$", AnyCase);

    public static string Sort(DataTable table, string sort) =>
        table != null && (sort ?? "").Split(',').Select(key => Regex.Replace(key.Trim(), @"\s+(ASC|DESC)$", "", AnyCase)).Any(name => name != "" && IsText(table, name))
            ? throw Host.Refuse("a table would not sort text as Windows does; use LINQ's OrderBy") : sort;

    /// Refuse an expression that asks which of two texts comes first.
    public static string Unordered(DataTable table, string expression)
    {
        var tokens = Tokens(expression);
        var nests = tokens.Any(each => Is(each, "IIF"));  // an AND may then be inside an operand
        var (orders, text) = (false, false);
        for (var place = 0; place < tokens.Length; place++)
        {
            if (!nests && Is(tokens[place], "AND|OR")) (orders, text) = (false, false);
            var measured = place >= 2 && tokens[place - 1] == "(" && Is(tokens[place - 2], "LEN");
            orders |= Is(tokens[place], "<|>|MIN|MAX");
            text |= !measured && IsText(table, tokens[place]) || Is(tokens[place], @"Parent|Child|'System\.String'");
            if (orders && text) throw Host.Refuse("<, >, Min and Max on a table's text would not compare as Windows does; use LINQ");
        }
        return expression;
    }

    /// Unless a table is CaseSensitive, it also ignores the width of a character, and which kana it is in.
    static string Folded(DataTable table, string text) => Ascii.IsValid(text) || table.CaseSensitive ? Searching.Folded(text)
        : string.Concat(Searching.Folded(text).Select(each => (char)(each switch
        {
            >= '\uFF01' and <= '\uFF5E' => each - 0xFEE0,
            >= '\u30A1' and <= '\u30F6' => each - 0x60,
            '\u3000' => ' ',
            _ => each,
        })));

    /// Refuse a filter if the characters that Windows ignores or expands change its answer for one of these rows.
    public static string Checked(DataTable table, string filter, IEnumerable<DataRow> rows = null)
    {
        var named = Tokens(Unordered(table, filter)).Any(each => IsText(table, each));
        if (!named) return filter;
        var folded = Token.Replace(filter, each => each.Value[0] == '\'' ? Folded(table, each.Value) : each.Value);
        object[] Fold(object[] cells) => [.. cells.Select(cell => cell is string text ? Folded(table, text) : cell)];
        var doubtful = (rows ?? table.Rows.Cast<DataRow>()).Where(row => row.RowState is not (DataRowState.Deleted or DataRowState.Detached))
            .Select(row => row.ItemArray).Where(cells => folded != filter || cells.Any(cell => cell is string text && Folded(table, text) != text)).ToArray();
        if (doubtful.Length > 0 && !Matches(table, filter, doubtful).SetEquals(Matches(table, folded, doubtful.Select(Fold))))
            throw Host.Refuse("the filter meets a character that Windows ignores or expands in a comparison; use LINQ with StringComparison.Ordinal");
        return filter;
    }

    static HashSet<int> Matches(DataTable like, string filter, IEnumerable<object[]> rows)
    {
        var table = new DataTable { CaseSensitive = like.CaseSensitive };
        foreach (DataColumn column in like.Columns) table.Columns.Add(column.ColumnName, column.DataType);
        var added = rows.Select(cells => table.Rows.Add(cells)).ToArray();
        var found = table.Select(filter).ToHashSet();
        return [.. Enumerable.Range(0, added.Length).Where(place => found.Contains(added[place]))];
    }
}

[Replaces("System.Data.DataTable")]
public static class Tables
{
    public static DataRow[] Select(DataTable self) => self.Select();
    public static DataRow[] Select(DataTable self, string filter) => self.Select(Filters.Checked(self, filter));
    public static DataRow[] Select(DataTable self, string filter, string sort) => self.Select(Filters.Checked(self, filter), Filters.Sort(self, sort));
    public static DataRow LoadDataRow(DataTable self, object[] values, bool accept) => self.LoadDataRow(Rows.Fitted(values, self), accept);
    public static DataRow LoadDataRow(DataTable self, object[] values, LoadOption option) => self.LoadDataRow(Rows.Fitted(values, self), option);
    public static object Compute(DataTable self, string expression, string filter) => self.Compute(Filters.Unordered(self, expression), Filters.Checked(self, filter));
}

[Replaces("System.Data.DataView")]
public static class Views
{
    static readonly ConditionalWeakTable<DataTable, ConditionalWeakTable<DataView, object>> Watched = [];

    public static DataView Construct(DataTable table, string filter, string sort, DataViewRowState states) => Watch(new(table, filter, Filters.Sort(table, sort), states));
    public static void set_Sort(DataView self, string sort) => self.Sort = Filters.Sort(self.Table, sort);

    public static void set_RowFilter(DataView self, string filter)
    {
        self.RowFilter = filter;
        Watch(self);
    }

    /// A view also filters the rows that come later.
    static DataView Watch(DataView view)
    {
        if (view.Table is not { } table) return view;
        Filters.Checked(table, view.RowFilter);
        if (!Watched.TryGetValue(table, out var views))
        {
            Watched.Add(table, views = []);
            table.RowChanged += (_, change) =>
            {
                foreach (var (each, _) in views) Filters.Checked(table, each.RowFilter, [change.Row]);
            };
        }
        views.TryAdd(view, null);
        return view;
    }
}
