// Making dnf5 load one repository as the client says. gitmeta_client/dnf5/answer.py gives the form.

#pragma once

#include "record.hpp"

#include <libdnf5/repo/repo.hpp>

#include <filesystem>

namespace gitmeta {

class Load {
public:
    /// Sets the repository up for the load.
    Load(const libdnf5::repo::RepoWeakPtr & repo, Record answer);

    /// Has dnf5 read the cache now, while it can still download in place of one that it rejects.
    void try_cache();

    /// Puts the settings back. Until then the repository is cache-only if its check is off.
    void restore();

    /// Whether the command read this repository. Some load only the installed packages.
    bool happened() const;

    /// Throws if dnf5 has loaded anything but what the client vouched for.
    void check() const;

    /// The answer's `stamp` fields for the solv caches that dnf5 has written in this load.
    Strings written_caches() const;

    /// Says where a pin's packages are. Call this last, since it changes the name of the cache.
    void set_package_sources();

    const Record & get_answer() const { return answer; }

private:
    void apply();

    libdnf5::repo::RepoWeakPtr repo;
    Record answer;
    libdnf5::repo::Repo::SyncStrategy sync_strategy;
    bool repo_gpgcheck;
    bool skip_if_unavailable;
    std::map<std::string, std::filesystem::file_time_type> cache_times;  // by `stamp` field
};

/// Says something on stderr and in dnf5's log.
void warn(libdnf5::Base & base, const std::string & message);

}  // namespace gitmeta
