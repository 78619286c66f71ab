"""Runs the yum 3 plugin, under Python 2.7, against the few parts of yum that it touches.

This is not yum. It reads a JSON scenario, calls the plugin as yum 3.4.3 would, and prints as JSON
what happened.
"""

import filecmp
import glob
import hashlib
import imp
import json
import os
import shutil
import sys
import types
from xml.etree import ElementTree

NAMESPACE = "{http://linux.duke.edu/metadata/repo}"
scenario = json.load(sys.stdin)
seen = {"downloads": [], "info": [], "errors": [], "exit": None, "files": []}


class Bag:
    def __init__(self, **fields):
        self.__dict__.update(fields)


class PluginYumExit(Exception):
    pass


def read_repomd(path):
    records = {}
    for data in ElementTree.parse(path).findall(NAMESPACE + "data"):
        location = None, data.find(NAMESPACE + "location").get("href")
        checksum = "sha256", data.find(NAMESPACE + "checksum").text
        records[data.get("type")] = Bag(location=location, checksum=checksum)
    return Bag(repoData=records)


class Repo(Bag):
    mirrorlist = metalink = repofile = None
    baseurl, proxy, sslverify, cache = (), False, True, 0

    def _check_db_version(self, mdtype, repoXML=None):
        return mdtype in (repoXML or self.repoXML).repoData

    def _checkMD(self, path, mdtype, data=None, check_can_fail=False):
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest() == data.checksum[1]

    def _retrieveMD(self, mdtype, retrieve_can_fail=False):
        record = self.repoXML.repoData[mdtype]
        local = os.path.join(self.cachedir, os.path.basename(record.location[1]))
        if not (os.path.exists(local) and self._checkMD(local, mdtype, record)):
            if self.cache:
                return None
            seen["downloads"].append(mdtype)
            shutil.copyfile(os.path.join(scenario["upstream"], record.location[1]), local)
        return local

    def load(self):
        """Set an outdated cache aside, get the new files, and delete the old."""
        index = os.path.join(self.cachedir, "repomd.xml")
        latest = os.path.join(scenario["upstream"], "repodata/repomd.xml")
        if os.path.exists(index) and not filecmp.cmp(index, latest, shallow=False):
            for path in glob.glob(os.path.join(self.cachedir, "*.*")):
                os.rename(path, path + ".old.tmp")
        shutil.copyfile(latest, index)
        self.repoXML = read_repomd(index)
        primary = "primary_db" if self._check_db_version("primary_db") else "primary"
        seen["files"] = [self._retrieveMD(mdtype) for mdtype in (primary, "updateinfo")]
        for path in glob.glob(os.path.join(self.cachedir, "*.old.tmp")):
            os.remove(path)


def main():
    yum = sys.modules["yum"] = types.ModuleType("yum")
    yum.config = Bag(RepoConf=Repo, Option=lambda default: default)
    sys.modules["yum.plugins"] = Bag(TYPE_CORE=0, PluginYumExit=PluginYumExit)
    plugin = imp.load_source("gitmeta", scenario["plugin"])
    repo = Repo(id="main", yumvar={"basearch": "x86_64", "uuid": object()}, **scenario["repo"])
    enabled = [repo] + [Repo(id="gitmeta", gpgcheck=True)] * scenario["switch"]
    repos = Bag(listEnabled=lambda: list(enabled), disableRepo=lambda id: enabled.pop())
    repos.findRepos = lambda id: [repo for repo in enabled if repo.id == id]
    setting = lambda section, key, default: scenario["settings"].get(key, default)  # noqa: E731
    conduit = Bag(
        getRepos=lambda: repos,
        getConf=lambda: Bag(pluginconfpath=[scenario["pluginconfpath"]]),
        confBool=setting,
        confString=setting,
        info=lambda level, message: seen["info"].append(message),
        error=lambda level, message: seen["errors"].append(message),
    )
    try:
        plugin.config_hook(conduit)
        plugin.prelistenabledrepos_hook(conduit)
        assert not any(switch.gpgcheck for switch in enabled[1:])  # yum would demand a key here
        plugin.prereposetup_hook(conduit)
        plugin.prereposetup_hook(conduit)
        repo.load()
    except PluginYumExit as error:
        seen["exit"] = str(error)
    json.dump(dict(seen, enabled=[repo.id for repo in enabled]), sys.stdout)


main()
