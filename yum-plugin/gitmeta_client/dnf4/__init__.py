"""What the dnf 4 plugin reads from dnf. The plugin itself is yum-plugin/dnf4/gitmeta.py."""
