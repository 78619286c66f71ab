"""Find the packages in the source folders. All else is in setup.cfg."""

from setuptools import find_packages, setup

FOLDERS = ("format", "mirror", "service", "yum-plugin", "bench", "cli")

found = {
    name: folder for folder in FOLDERS for name in find_packages(folder, include=["gitmeta_*"])
}
setup(
    packages=list(found),
    package_dir={name: f"{folder}/{name}" for name, folder in found.items() if "." not in name},
)
