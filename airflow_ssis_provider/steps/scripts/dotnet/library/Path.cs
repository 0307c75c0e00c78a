// Paths as text, by Windows's rules. One that starts with / is the worker's own, and keeps its slashes.
using System.Text.RegularExpressions;

namespace System.IO;

public static class Path
{
    public static readonly char DirectorySeparatorChar = '\\', AltDirectorySeparatorChar = '/', VolumeSeparatorChar = ':', PathSeparator = ';';

    static readonly char[] Separators = ['\\', '/'];
    static readonly Regex Root = new(@"^(?:[\\/]{2}[^\\/]*(?:[\\/][^\\/]*)?|[\\/]|.:[\\/]?)?");

    internal static char SeparatorOf(string path) => path.StartsWith('/') ? '/' : '\\';

    public static char[] GetInvalidPathChars() => ['"', '<', '>', '|', .. Enumerable.Range(0, 32).Select(code => (char)code)];
    public static char[] GetInvalidFileNameChars() => [.. GetInvalidPathChars(), ':', '*', '?', '\\', '/'];

    internal static string Checked(string path) =>
        path?.IndexOfAny(GetInvalidPathChars()) >= 0 ? throw new ArgumentException("Illegal characters in path.") : path;

    public static string Combine(params string[] paths) => paths.Aggregate("", (start, next) =>
        IsPathRooted(next ?? throw new ArgumentNullException(nameof(paths))) || start == "" ? next
        : next == "" || start[^1] is '\\' or '/' or ':' ? start + next : start + SeparatorOf(start) + next);

    public static bool IsPathRooted(string path) => path != null && Root.Match(Checked(path)).Length > 0;
    public static string GetPathRoot(string path) => path == null ? null : Root.Match(Tidy(path)).Value;
    public static string GetFileName(string path) => Checked(path)?[(path.LastIndexOfAny(['\\', '/', ':']) + 1)..];
    public static string GetFileNameWithoutExtension(string path) => GetFileName(path) is { } name && name.Contains('.') ? name[..name.LastIndexOf('.')] : GetFileName(path);
    public static string GetExtension(string path) => path == null ? null : GetFileName(path)[GetFileNameWithoutExtension(path).Length..] is not "." and var ending ? ending : "";
    public static bool HasExtension(string path) => !string.IsNullOrEmpty(GetExtension(path));

    public static string ChangeExtension(string path, string extension)
    {
        if (string.IsNullOrEmpty(path)) return path;
        var stem = path[..^GetFileName(path).Length] + GetFileNameWithoutExtension(path);
        return extension == null ? stem : extension.StartsWith('.') ? stem + extension : $"{stem}.{extension}";
    }

    public static string GetDirectoryName(string path)
    {
        if (path == null) return null;
        var root = Root.Match(path = Tidy(path)).Length;
        return path.Length > root ? path[..Math.Max(path.LastIndexOfAny(Separators), root)] : null;
    }

    public static string GetFullPath(string path)
    {
        var root = Root.Match(path = Tidy(path)).Value;
        if (root is "" or "\\" or [_, ':']) throw Ssis.Host.Refuse($"{path} is relative to the working folder of SSIS, which is not known; give the whole path");
        List<string> names = [];
        foreach (var name in path[root.Length..].Split(Separators, StringSplitOptions.RemoveEmptyEntries))
        {
            if (name == "..") Ssis.Host.Ask("climb", path);
            if (name == ".." && names.Count > 0) names.RemoveAt(names.Count - 1);
            else if (name.TrimEnd('.', ' ') is not "" and var kept) names.Add(kept);
        }
        var full = Combine(root, string.Join(SeparatorOf(path), names));
        return Separators.Contains(path[^1]) && !Separators.Contains(full[^1]) ? full + path[^1] : full;
    }

    public static string GetTempPath() => @"C:\Windows\Temp\";
    public static string GetRandomFileName() => RealPath.GetRandomFileName();

    public static string GetTempFileName()
    {
        var path = $"{GetTempPath()}tmp{Guid.NewGuid():N}.tmp";
        File.Open(path, FileMode.CreateNew).Dispose();
        return path;
    }

    static string Tidy(string path)
    {
        if (string.IsNullOrWhiteSpace(Checked(path))) throw new ArgumentException("The path is not of a legal form.");
        if (path.Contains("://")) throw Ssis.Host.Refuse($"{path} is in object storage, which a script cannot use");
        var separator = SeparatorOf(path).ToString();
        return Regex.Replace(path.TrimEnd(' '), @"(?<=.)[\\/]+|^[\\/]", _ => separator);
    }
}
