"""The yum 3 plugin, in Python 2: has gitmeta-client make the files that yum is about to download.

yum has verified repomd.xml by then, and checks each file against it as if it had downloaded it.
All use of yum's private API (the names with an underscore) is in this file. See yum-gitmeta(8).
"""

import json
import os
import re
import time
from subprocess import PIPE, STDOUT, Popen

from yum import config
from yum.plugins import TYPE_CORE, PluginYumExit

requires_api_version = "2.6"
plugin_type = (TYPE_CORE,)

CLIENT = ("gitmeta-client", "yum3")
SWITCH = "gitmeta"  # the id of the repository that turns gitmeta on
STORE = "gitmeta"  # a folder in each repository's cache; `yum clean all` leaves it
USELESS_MARK = "useless"  # the client leaves this in the store if it cannot serve the repository
PIN_REFUSED = 3  # the client's exit status
RETRY_SECONDS = 30 * 86400

_PIN = re.compile(r"#[^\s,]*@(?!latest([\s,]|$))")
_switched_on = False


def config_hook(conduit):
    config.RepoConf.gitmeta = config.Option("")


def prelistenabledrepos_hook(conduit):
    # The switch has no packages and no key, and yum would refuse it on a machine without any key.
    for switch in conduit.getRepos().findRepos(SWITCH):
        switch.gpgcheck = False


def prereposetup_hook(conduit):
    global _switched_on  # yum may run this hook again, when the switch is already disabled
    repos = conduit.getRepos()
    if any(repo.id == SWITCH for repo in repos.listEnabled()):
        _switched_on = True
        repos.disableRepo(SWITCH)
    is_on = _switched_on or conduit.confBool("main", "always", False)
    for repo in repos.listEnabled():
        if not isinstance(getattr(repo._retrieveMD, "__self__", None), Deltas):
            deltas = Deltas(conduit, repo, is_on)
            deltas.refuse_pin()
            deltas.attach()


class Deltas(object):
    """What the plugin does for one repository."""

    def __init__(self, conduit, repo, is_on):
        self._conduit = conduit
        self._repo = repo
        self._urls = getattr(repo, "gitmeta", None) or ""  # another plugin's repository lacks it
        lists = [repo.mirrorlist or "", repo.metalink or ""]
        is_remote = any(url.startswith("http") for url in list(repo.baseurl) + lists)
        self._is_switched_on = is_on
        self._may_have_source = bool(self._urls or is_remote)
        self._has_failed = False
        self._takes_database = {}
        self._yum_retrieve = repo._retrieveMD
        self._yum_takes_database = repo._check_db_version

    def refuse_pin(self):
        """Stop yum, which would take upstream's newest metadata whatever the pin says."""
        machine_pin = self._conduit.confString("main", "pin", "latest") != "latest"
        if "@" in self._urls or machine_pin:
            status, message = self._run_client(None)
            if status == PIN_REFUSED or (status and (machine_pin or _PIN.search(self._urls))):
                raise PluginYumExit(message)

    def attach(self):
        self._repo._retrieveMD = self.retrieve
        self._repo._check_db_version = self.takes_database

    def retrieve(self, mdtype, *args, **kwargs):
        """Stand in for repo._retrieveMD, which returns the path of a metadata file."""
        repo = self._repo
        # With a repomd.xml copied from root's cache, yum deletes any file that it finds waiting.
        is_futile = self._has_failed or repo.cache or getattr(repo, "_preloaded_repomd", False)
        if self._is_on() and not (is_futile or self._finds_in_cache(mdtype)):
            status, message = self._run_client(mdtype)
            self._has_failed = status != 0  # one wait for a dead server is enough
            if message:
                (self._conduit.error if status else self._conduit.info)(2, message)
        return self._yum_retrieve(mdtype, *args, **kwargs)

    def takes_database(self, mdtype, repoXML=None):
        """Stand in for repo._check_db_version, which chooses upstream's SQLite file over its XML.

        Only the XML can be made from deltas. Whichever is in the cache wins, so that a run with
        gitmeta and a run without it do not download the same snapshot twice.
        """
        if not self._yum_takes_database(mdtype, repoXML):
            return False
        records = (repoXML or self._repo.repoXML).repoData
        database, xml = mdtype, mdtype[: -len("_db")]
        key = records[database].checksum
        if key not in self._takes_database:  # the answer must hold while yum moves files about
            wants_xml = self._is_cached(xml, records) or (self._is_on() and not self._is_useless())
            self._takes_database[key] = (
                xml not in records or not wants_xml or self._is_cached(database, records)
            )
        return self._takes_database[key]

    def _is_on(self):
        stays_on = self._conduit.confBool("main", "stay_on", True)
        was_on = stays_on and os.path.isdir(os.path.join(self._repo.cachedir, STORE))
        return self._may_have_source and (self._is_switched_on or was_on)

    def _is_cached(self, mdtype, records):
        record = records.get(mdtype)
        path = record and os.path.join(self._repo.cachedir, os.path.basename(record.location[1]))
        return bool(
            path
            and os.path.exists(path)
            and self._repo._checkMD(path, mdtype, data=record, check_can_fail=True)
        )

    def _finds_in_cache(self, mdtype):
        """Let yum look in all of its caches, as it does for -C."""
        repo, was_cache_only = self._repo, self._repo.cache
        repo.cache = 1
        try:
            return self._yum_retrieve(mdtype, retrieve_can_fail=True)
        finally:
            repo.cache = was_cache_only

    def _is_useless(self):
        """Tell whether the client lately, and under today's settings, could not make primary."""
        mark = _mtime(os.path.join(self._repo.cachedir, STORE, USELESS_MARK))
        changes = map(_mtime, self._settings_files())
        return mark > max(time.time() - RETRY_SECONDS, _mtime(self._repo.repofile), *changes)

    def _settings_files(self):
        folders = self._conduit.getConf().pluginconfpath
        paths = [os.path.join(folder, "gitmeta.conf") for folder in folders]
        return [path for path in paths if os.path.exists(path)][:1]

    def _run_client(self, mdtype):
        """Return the client's exit status, and what it said. Logins go by pipe, unseen."""
        try:
            # $uuid is an object that makes its value on first use, and no source needs it.
            order = json.dumps(self._describe(mdtype), default=lambda _object: "")
            client = Popen(CLIENT, stdin=PIPE, stdout=PIPE, stderr=STDOUT, close_fds=True)
            message = client.communicate(order)[0].strip()
        except Exception as error:  # not even a fault of the plugin's own may stop an update
            return 1, "gitmeta: %s: cannot run gitmeta-client: %s" % (self._repo.id, error)
        return client.returncode, message

    def _describe(self, mdtype):
        repo = self._repo
        names = "id baseurl mirrorlist metalink proxy proxy_username proxy_password username "
        names += "password sslcacert sslclientcert sslclientkey sslverify http_headers"
        order = {name: getattr(repo, name, None) for name in names.split()}
        order.update(gitmeta=self._urls, settings=self._settings_files(), type=mdtype)
        if mdtype:
            order.update(cachedir=repo.cachedir, variables=repo.yumvar)
        return order


def _mtime(path):
    return os.path.getmtime(path) if path and os.path.exists(path) else 0
