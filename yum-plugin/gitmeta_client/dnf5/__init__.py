"""The Python half of the dnf5 plugin. Its C++ half is in yum-plugin/dnf5."""
