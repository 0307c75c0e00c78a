"""Runs C# and Visual Basic scripts in a .NET process, whose every request Python serves. ``dotnet/`` is its source."""
