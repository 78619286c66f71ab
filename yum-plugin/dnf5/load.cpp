#include "load.hpp"

#include <libdnf5/base/base.hpp>
#include <libdnf5/rpm/package_query.hpp>

#include <iostream>

namespace gitmeta {

using SyncStrategy = libdnf5::repo::Repo::SyncStrategy;

namespace {

/// Whether a package has an xml:base or a whole URL. librepo sends the login to such a host too.
bool names_other_hosts(const libdnf5::repo::Repo & repo) {
    using libdnf5::rpm::PackageQuery;
    PackageQuery packages(repo.get_base(), PackageQuery::ExcludeFlags::IGNORE_EXCLUDES);
    packages.filter_repo_id(Strings{repo.get_id()});
    for (const auto & package : packages) {
        if (!package.get_baseurl().empty() ||
            package.get_location().find("://") != std::string::npos) {
            return true;
        }
    }
    return false;
}

std::filesystem::file_time_type time_of_cache(const std::string & stamp) {
    std::error_code absent;
    return std::filesystem::last_write_time(stamp.substr(stamp.find(':') + 1), absent);
}

}  // namespace

void warn(libdnf5::Base & base, const std::string & message) {
    std::cerr << message << std::endl;
    base.get_logger()->log_line(libdnf5::Logger::Level::WARNING, message);
}

Load::Load(const libdnf5::repo::RepoWeakPtr & repo, Record answer)
    : repo(repo),
      answer(std::move(answer)),
      sync_strategy(repo->get_sync_strategy()),
      repo_gpgcheck(repo->get_config().get_repo_gpgcheck_option().get_value()),
      skip_if_unavailable(repo->get_config().get_skip_if_unavailable_option().get_value()) {
    for (const auto & stamp : this->answer.list("stamp")) {
        cache_times[stamp] = time_of_cache(stamp);
    }
    apply();
}

void Load::apply() {
    auto & config = repo->get_config();
    const auto how = answer.get("load");
    if (how == "expired") {
        repo->expire();
    } else if (how != "usual") {
        repo->set_sync_strategy(SyncStrategy::ONLY_CACHE);
    }
    if (how == "verified") {
        config.get_repo_gpgcheck_option().set(false);
    }
    if (how == "refused" || answer.get("pinned") == "1") {
        config.get_skip_if_unavailable_option().set(false);
    }
}

void Load::try_cache() {
    if (const auto how = answer.get("load"); how != "cached" && how != "verified") {
        return;
    }
    try {
        repo->read_metadata_cache();
    } catch (const std::runtime_error &) {
        const bool pinned = answer.get("pinned") == "1";
        restore();
        answer = {};
        answer.add("load", pinned ? "refused" : "expired");
        if (pinned) {
            warn(*repo->get_base(), "gitmeta: dnf5 cannot read the pinned " + repo->get_id());
        }
        apply();
    }
}

void Load::restore() {
    repo->get_config().get_repo_gpgcheck_option().set(repo_gpgcheck);
    repo->get_config().get_skip_if_unavailable_option().set(skip_if_unavailable);
    repo->set_sync_strategy(sync_strategy);
}

bool Load::happened() const {
    return !repo->get_metadata_path("primary").empty();
}

void Load::check() const {
    if (answer.get("load") == "refused") {
        throw std::runtime_error("gitmeta: refusing to use the cache of " + repo->get_id());
    }
    // Whatever replaces a cache removes its receipt.
    if (const auto receipt = answer.get("receipt");
        !receipt.empty() && !std::filesystem::exists(receipt)) {
        throw std::runtime_error(
            "gitmeta: the verified cache of " + repo->get_id() +
            " was replaced while dnf5 loaded it; run the command again");
    }
}

Strings Load::written_caches() const {
    Strings stamps;
    for (const auto & [stamp, time] : cache_times) {
        if (time_of_cache(stamp) != time) {
            stamps.push_back(stamp);
        }
    }
    return stamps;
}

void Load::set_package_sources() {
    const auto urls = answer.list("baseurl");
    const bool alone = answer.get("alone") == "1";
    if (urls.empty() || (alone && names_other_hosts(*repo))) {
        return;
    }
    if (alone) {
        repo->set_http_headers({});
    }
    // The first URL names the cache, so changing it must wait until dnf5 has written its last .solv
    // file there. It does that at the first search for a dependency.
    libdnf5::rpm::PackageQuery(repo->get_base()).filter_provides(Strings{"gitmeta"});

    auto & config = repo->get_config();
    config.get_baseurl_option().set(urls);
    for (const auto & option : answer.list("option")) {
        const auto equals = option.find('=');
        const auto known = config.opt_binds().find(option.substr(0, equals));
        if (known != config.opt_binds().end()) {
            known->second.new_string(libdnf5::Option::Priority::RUNTIME, option.substr(equals + 1));
        }
    }
}

}  // namespace gitmeta
