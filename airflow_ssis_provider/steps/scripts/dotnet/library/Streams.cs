// The classes of .NET that open a path or end a line. What a script leaves open is closed when it ends.
using System.Xml;
using System.Xml.Linq;

namespace Ssis;

[Replaces("System.IO.FileStream")]
public static class FileStreams
{
    internal static T Kept<T>(T opened) where T : IDisposable
    {
        var open = Execution.Current.Open;
        if (open.Count % 1024 == 1023) open.RemoveAll(each => each is Stream { CanRead: false, CanWrite: false } or StreamWriter { BaseStream.CanWrite: false });
        open.Add(opened);
        return opened;
    }

    public static FileStream Construct(string path, FileMode mode) => Construct(path, mode, mode == FileMode.Append ? FileAccess.Write : FileAccess.ReadWrite);
    public static FileStream Construct(string path, FileMode mode, FileAccess access) => Construct(path, mode, access, FileShare.Read);
    public static FileStream Construct(string path, FileMode mode, FileAccess access, FileShare share) => Kept(Disk.At(path, here => Sharing.Open(here, mode, access, share)));
}

[Replaces("System.IO.StreamReader")]
public static class StreamReaders
{
    public static StreamReader Construct(string path) => Construct(path, Encoding.UTF8, true);
    public static StreamReader Construct(string path, bool detect) => Construct(path, Encoding.UTF8, detect);
    public static StreamReader Construct(string path, Encoding encoding) => Construct(path, encoding, true);
    public static StreamReader Construct(string path, Encoding encoding, bool detect) => new(File.OpenRead(path), encoding, detect);
}

[Replaces("System.IO.StreamWriter")]
public static class StreamWriters
{
    static Stream Open(string path, bool append) => FileStreams.Construct(path, append ? FileMode.Append : FileMode.Create, FileAccess.Write);

    public static StreamWriter Construct(string path) => Construct(path, false);
    public static StreamWriter Construct(string path, bool append) => Construct(Open(path, append));
    public static StreamWriter Construct(string path, bool append, Encoding encoding) => Construct(Open(path, append), encoding);
    public static StreamWriter Construct(Stream stream) => Construct(stream, new UTF8Encoding(false, throwOnInvalidBytes: true));
    public static StreamWriter Construct(Stream stream, Encoding encoding) => FileStreams.Kept(new StreamWriter(stream, encoding) { NewLine = Text.NewLine });
}

[Replaces("System.IO.StringWriter")]
public static class StringWriters
{
    public static StringWriter Construct() => Construct(new StringBuilder());
    public static StringWriter Construct(StringBuilder text) => new(text) { NewLine = Text.NewLine };
}

[Replaces("System.Xml.XmlDocument")]
public static class XmlDocuments
{
    public static void Load(XmlDocument self, string path) => self.Load(new MemoryStream(File.ReadAllBytes(path)));

    public static void Save(XmlDocument self, string path)
    {
        var declared = (self.FirstChild as XmlDeclaration)?.Encoding;
        using var writer = StreamWriters.Construct(path, false, string.IsNullOrEmpty(declared) ? new UTF8Encoding(false) : Encoding.GetEncoding(declared));
        using var xml = new XmlTextWriter(writer) { Formatting = self.PreserveWhitespace ? Formatting.None : Formatting.Indented };
        self.WriteTo(xml);
    }
}

[Replaces("System.Xml.Linq.XDocument")]
public static class XDocuments
{
    public static XDocument Load(string path) => XDocument.Load(new MemoryStream(File.ReadAllBytes(path)));
}

[Replaces("System.Xml.Linq.XElement")]
public static class XElements
{
    public static XElement Load(string path) => XDocuments.Load(path).Root;
}
