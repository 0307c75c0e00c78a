// Says of each member that a script uses whether it is replaced, allowed or refused.
using System.Reflection;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Text.RegularExpressions;

namespace Ssis;

class Rules
{
    readonly Dictionary<string, int> replacements = [];
    readonly HashSet<string> ownTypes;
    readonly List<(Regex Pattern, string Refusal)> listed = [];

    public Rules(MetadataReader library, string[] allowList)
    {
        ownTypes = [.. library.TypeDefinitions.Select(type => Names.Of(library, type))];
        foreach (var attribute in library.CustomAttributes.Select(library.GetCustomAttribute))
        {
            if (attribute.Constructor.Kind != HandleKind.MethodDefinition) continue;
            var kind = library.GetMethodDefinition((MethodDefinitionHandle)attribute.Constructor).GetDeclaringType();
            if (Names.Of(library, kind) != "Ssis.ReplacesAttribute") continue;
            var arguments = library.GetBlobReader(attribute.Value);
            arguments.ReadUInt16();
            AddReplacements(library, (TypeDefinitionHandle)attribute.Parent, arguments.ReadSerializedString());
        }
        foreach (var line in allowList.Where(line => line != "" && line[0] != '#'))
        {
            var parts = line.Split(" -- ");
            listed.Add((new Regex($"^(?:{parts[0]})"), parts.ElementAtOrDefault(1)));
        }
    }

    void AddReplacements(MetadataReader library, TypeDefinitionHandle holder, string owner)
    {
        foreach (var handle in library.GetTypeDefinition(holder).GetMethods())
        {
            var method = library.GetMethodDefinition(handle);
            if ((method.Attributes & MethodAttributes.MemberAccessMask) != MethodAttributes.Public) continue;
            var name = library.GetString(method.Name);
            var parameters = method.DecodeSignature(Names.Provider, null).ParameterTypes.Select(Names.Short);
            replacements.Add(new Member(owner, name == "Construct" ? ".ctor" : name, [.. parameters]).Key, MetadataTokens.GetToken(handle));
        }
    }

    /// Give the token, in the library, of the method that stands in for it.
    public int? Replacement(Member member) => replacements.TryGetValue(member.Key, out var token) ? token : null;

    /// Give the reason why it is not allowed. The first line that matches decides.
    public string Refusal(Member member)
    {
        if (member.Owner.StartsWith("Own<") || member.Owner.EndsWith("[,]") || ownTypes.Contains(member.Owner.Split('<')[0])) return null;
        var text = member.ToString();
        var (pattern, refusal) = listed.FirstOrDefault(rule => rule.Pattern.IsMatch(text));
        return pattern == null ? "it is not known to act here as it does on Windows" : refusal;
    }
}
