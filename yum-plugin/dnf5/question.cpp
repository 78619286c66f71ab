#include "question.hpp"

#include <algorithm>
#include <fstream>

namespace gitmeta {
namespace {

constexpr const char * MAIN_OPTIONS[]{
    "cachedir", "check_config_file_age", "config_file_path", "installroot", "system_cachedir",
    "use_host_config",
};
constexpr const char * REPO_OPTIONS[]{
    "countme", "ip_resolve", "metadata_expire", "metalink", "minrate", "mirrorlist", "password",
    "proxy", "proxy_auth_method", "proxy_password", "proxy_sslcacert", "proxy_sslclientcert",
    "proxy_sslclientkey", "proxy_sslverify", "proxy_username", "repo_gpgcheck", "sslcacert",
    "sslclientcert", "sslclientkey", "sslverify", "sslverifystatus", "timeout", "user_agent",
    "username",
};
// A memo covers a run with one of these only if the client has said so.
constexpr const char * FLAGS[]{
    "--download-metadata", "--dump-repo-config", "--location", "--refresh", "--url", "--urls",
};

/// An option's value. It is empty if the option is unset, or if this libdnf5 does not have it.
std::string option(libdnf5::Config & config, const std::string & name) {
    const auto found = config.opt_binds().find(name);
    if (found == config.opt_binds().end() ||
        found->second.get_priority() == libdnf5::Option::Priority::EMPTY) {
        return "";
    }
    return found->second.get_value_string();
}

Strings command_line() {
    Strings arguments;
    std::ifstream file("/proc/self/cmdline");
    for (std::string argument; std::getline(file, argument, '\0');) {
        arguments.push_back(argument);
    }
    return arguments;
}

/// Whether the program has called Repo::expire(). is_expired() alone would add the age of a cache
/// that has not been read yet.
bool was_expired(libdnf5::repo::Repo & repo) {
    auto & max_age = repo.get_config().get_metadata_expire_option();
    const auto seconds = max_age.get_value();
    max_age.set(-1);
    const bool expired = repo.is_expired();
    max_age.set(seconds);
    return expired;
}

}  // namespace

Record Description::whole() const {
    auto record = settings;
    record.merge(details);
    record.set("wants", wants);
    return record;
}

Description describe_run(libdnf5::Base & base, bool switched_on) {
    Description run;
    auto & config = base.get_config();
    for (const auto * name : MAIN_OPTIONS) {
        run.settings.add(name, option(config, name));
    }
    run.settings.set("reposdir", config.get_reposdir_option().get_value());
    for (const auto & [name, variable] : base.get_vars()->get_variables()) {
        run.settings.add("variable", name + '=' + variable.value);
    }

    for (const auto & type : config.get_optional_metadata_types_option().get_value()) {
        run.wants.push_back("type:" + type);
    }
    if (!option(config, "usr_drift_protected_paths").empty()) {
        run.wants.push_back("type:filelists");  // on bootc, dnf5 adds these after the hook
    }
    if (switched_on) {
        run.wants.push_back("switch");
    }

    for (const auto & argument : command_line()) {
        run.details.add("argument", argument);
        const auto flag = argument.substr(0, argument.find('='));
        if (std::ranges::count(FLAGS, flag) > 0) {
            run.wants.push_back(flag);
        } else if (argument.find(".gitmeta") != std::string::npos) {
            run.settings.add("setopt", argument);  // libdnf5 drops keys that it does not know
        }
    }
    for (const auto * name : {"assumeyes", "assumeno"}) {
        run.details.add(name, option(config, name));
    }
    return run;
}

Description describe_repo(libdnf5::repo::Repo & repo) {
    Description description;
    auto & settings = description.settings;
    auto & config = repo.get_config();
    settings.add("id", repo.get_id());
    settings.add("file", repo.get_repo_file_path());
    settings.add("cachedir", repo.get_cachedir());
    settings.add("persistdir", repo.get_persistdir());
    settings.set("baseurl", config.get_baseurl_option().get_value());
    settings.set("gpgkey", config.get_gpgkey_option().get_value());
    settings.set("header", repo.get_http_headers());
    for (const auto * name : REPO_OPTIONS) {
        settings.add(name, option(config, name));
    }
    if (was_expired(repo)) {
        description.wants.push_back("--refresh");
    }
    const auto strategy = static_cast<int>(repo.get_sync_strategy());
    description.details.add("sync_strategy", std::to_string(strategy));
    return description;
}

}  // namespace gitmeta
