// Spells the types and members in an assembly's metadata, as allowed.txt has them.
using System.Collections.Immutable;
using System.Reflection.Metadata;

namespace Ssis;

/// A method or a field of another assembly. An instance method has its owner as its first parameter.
record Member(string Owner, string Name, string[] Parameters, string TypeArguments = "", bool IsStatic = true)
{
    public string Key => $"{Owner}::{Name}({string.Join(",", Parameters)})";
    public override string ToString() => $"{Owner}::{Name}{TypeArguments}({string.Join(",", Parameters)})";
}

class Names : ISignatureTypeProvider<string, object>
{
    public static readonly Names Provider = new();

    public static string Of(MetadataReader metadata, EntityHandle handle)
    {
        string Joined(string outer, StringHandle name) => $"{outer}.{metadata.GetString(name).Split('`')[0]}".TrimStart('.');
        switch (handle.Kind)
        {
            case HandleKind.TypeDefinition:
                var own = metadata.GetTypeDefinition((TypeDefinitionHandle)handle);
                return Joined(own.IsNested ? Of(metadata, own.GetDeclaringType()) : metadata.GetString(own.Namespace), own.Name);
            case HandleKind.TypeReference:
                var other = metadata.GetTypeReference((TypeReferenceHandle)handle);
                var nested = other.ResolutionScope.Kind == HandleKind.TypeReference;
                return Joined(nested ? Of(metadata, other.ResolutionScope) : metadata.GetString(other.Namespace), other.Name);
            default:
                return metadata.GetTypeSpecification((TypeSpecificationHandle)handle).DecodeSignature(Provider, null);
        }
    }

    /// Parameters and type arguments go without their namespaces.
    public static string Short(string type) => System.Text.RegularExpressions.Regex.Replace(type, @"[\w.]+\.|&", "");

    public string GetPrimitiveType(PrimitiveTypeCode code) => $"System.{code}";
    public string GetTypeFromDefinition(MetadataReader metadata, TypeDefinitionHandle handle, byte kind) => "Own";
    public string GetTypeFromReference(MetadataReader metadata, TypeReferenceHandle handle, byte kind) => Of(metadata, handle);
    public string GetTypeFromSpecification(MetadataReader metadata, object context, TypeSpecificationHandle handle, byte kind) => Of(metadata, handle);
    public string GetGenericInstantiation(string type, ImmutableArray<string> arguments) => $"{type}<{string.Join(",", arguments.Select(Short))}>";
    public string GetGenericMethodParameter(object context, int index) => $"!!{index}";
    public string GetGenericTypeParameter(object context, int index) => $"!{index}";
    public string GetSZArrayType(string element) => element + "[]";
    public string GetArrayType(string element, ArrayShape shape) => element + "[,]";
    public string GetByReferenceType(string element) => element + "&";
    public string GetPointerType(string element) => element + "*";
    public string GetPinnedType(string element) => element;
    public string GetModifiedType(string modifier, string type, bool required) => type;
    public string GetFunctionPointerType(MethodSignature<string> signature) => "method*";
}
