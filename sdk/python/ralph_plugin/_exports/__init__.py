"""The entry module of each kind of plugin. Only this package sees the generated bindings."""
