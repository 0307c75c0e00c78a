// Windows's sharing rules, among the files that scripts have open in this process. Linux has none.
namespace Ssis;

static class Sharing
{
    const int Violation = unchecked((int)0x80070020);

    // FileAccess has the same bits as FileShare, which also has one for deleting and renaming.
    record Handle(string Here, FileShare Uses, FileShare Allows, FileStream Stream);

    public const FileShare All = FileShare.ReadWrite | FileShare.Delete;
    static readonly List<Handle> Handles = [];

    static List<Handle> StillOpen()
    {
        Handles.RemoveAll(each => each.Stream is { CanRead: false, CanWrite: false });
        return Handles;
    }

    static IOException InUse(string path) => new($"The process cannot access the file '{path}' because it is being used by another process.", Violation);

    /// Give the path back, if each handle on the file allows this use, and this use allows theirs.
    public static string Checked(string here, FileShare uses, FileShare allows) =>
        StillOpen().Any(each => each.Here == here && !(each.Allows.HasFlag(uses) && allows.HasFlag(each.Uses))) ? throw InUse(here) : here;

    public static string ToRead(string here) => Checked(here, FileShare.Read, FileShare.Read);
    public static string ToWrite(string here) => Checked(here, FileShare.Write, FileShare.Read);
    public static string ToRemove(string here) => Checked(here, FileShare.Delete, All);

    /// A folder with an open file cannot be moved or deleted.
    public static string Unused(string folder) =>
        StillOpen().FirstOrDefault(each => each.Here.StartsWith(folder + "/", StringComparison.Ordinal)) is { } held ? throw InUse(held.Here) : folder;

    public static FileStream Open(string here, FileMode mode, FileAccess access, FileShare share)
    {
        var stream = new FileStream(Checked(here, (FileShare)access, share), mode, access, share);
        Handles.Add(new(here, (FileShare)access, share, stream));
        return stream;
    }
}

/// As in .NET, File.ReadLines opens its file at once, and closes it when the lines have been read.
class FileLines(string path, Encoding encoding) : IEnumerable<string>
{
    StreamReader first = StreamReaders.Construct(path, encoding);

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    public IEnumerator<string> GetEnumerator()
    {
        using var reader = first ?? StreamReaders.Construct(path, encoding);
        first = null;
        while (reader.ReadLine() is { } line) yield return line;
    }
}
