// The libdnf5 plugin. It decides nothing: before dnf5 loads its repositories, it hands them to the
// Python client and applies the answer. See docs/plugins.md.

#include "client.hpp"
#include "load.hpp"
#include "memo.hpp"
#include "question.hpp"

#include <libdnf5/plugin/iplugin.hpp>
#include <libdnf5/repo/repo_query.hpp>

#include <algorithm>

namespace gitmeta {
namespace {

using libdnf5::repo::Repo;
using libdnf5::repo::RepoWeakPtr;

constexpr const char * NAME = "gitmeta";  // also the id of the repository that switches it on
constexpr libdnf5::plugin::Version VERSION{GITMETA_VERSION};
constexpr libdnf5::PluginAPIVersion API_VERSION{2, 0};
constexpr const char * NO_ATTRIBUTES[]{nullptr};

/// One enabled repository, on its way from the question to the end of the load.
struct Entry {
    RepoWeakPtr repo;
    Description description;
    Memo memo;
    std::optional<Load> load{};
};

class Plugin : public libdnf5::plugin::IPlugin {
public:
    using IPlugin::IPlugin;

    libdnf5::PluginAPIVersion get_api_version() const noexcept override { return API_VERSION; }
    const char * get_name() const noexcept override { return NAME; }
    libdnf5::plugin::Version get_version() const noexcept override { return VERSION; }
    const char * const * get_attributes() const noexcept override { return NO_ATTRIBUTES; }
    const char * get_attribute(const char *) const noexcept override { return nullptr; }

    void repos_configured() override {
        const auto run = describe_run(get_base(), take_switch());
        for (const auto & repo : enabled_repos()) {
            auto description = describe_repo(*repo);
            Memo memo(repo->get_cachedir(), run.settings.render() + description.settings.render());
            entries.push_back({repo, std::move(description), std::move(memo)});
        }
        auto answers = recall(run);
        is_warm = answers.size() == entries.size();
        if (!is_warm) {
            answers = ask(run);
        }
        for (std::size_t index = 0; index < entries.size(); ++index) {
            auto & load = entries[index].load.emplace(entries[index].repo, answers[index]);
            if (!is_warm) {
                load.try_cache();
            }
        }
    }

    void repos_loaded() override {
        for (auto & entry : entries) {
            entry.load->restore();
        }
        Strings written;
        for (auto & entry : entries) {
            if (entry.load->happened()) {
                entry.load->check();
                remember(entry);
                std::ranges::copy(entry.load->written_caches(), std::back_inserter(written));
            }
        }
        if (!written.empty()) {
            seal_parsed(written);
        }
        for (auto & entry : entries) {
            if (entry.load->happened()) {
                entry.load->set_package_sources();
            }
        }
    }

private:
    /// In the order of their ids, as dnf5 loads them.
    std::vector<RepoWeakPtr> enabled_repos() const {
        libdnf5::repo::RepoQuery query(get_base());
        query.filter_enabled(true);
        query.filter_type(Repo::Type::AVAILABLE);
        std::vector<RepoWeakPtr> repos(query.begin(), query.end());
        std::ranges::sort(repos, {}, [](const auto & repo) { return repo->get_id(); });
        return repos;
    }

    /// Whether the switch was enabled. It is empty, so dnf5 need not load it.
    bool take_switch() const {
        for (const auto & repo : enabled_repos()) {
            if (repo->get_id() == NAME) {
                repo->disable();
                return true;
            }
        }
        return false;
    }

    /// The saved answers, up to the first repository that has none for this run.
    std::vector<Record> recall(const Description & run) const {
        std::vector<Record> answers;
        std::map<std::string, std::string> moves;  // by tag
        for (const auto & [repo, description, memo, load] : entries) {
            auto wants = run.wants;
            wants.insert(wants.end(), description.wants.begin(), description.wants.end());
            const bool at_any_age = repo->get_sync_strategy() != Repo::SyncStrategy::TRY_CACHE;
            const auto answer = memo.recall(wants, at_any_age);
            if (!answer) {
                break;
            }
            const auto move = answer->get("move");
            const auto differs = [&](const auto & tag) {
                return moves.try_emplace(tag, move).first->second != move;
            };
            if (std::ranges::any_of(answer->list("tag"), differs)) {
                break;  // a run with fewer repositories saw the tag move
            }
            answers.push_back(*answer);
        }
        return answers;
    }

    /// The client sees all repositories at once, so that it can keep pinned ones at one move.
    std::vector<Record> ask(const Description & run) const {
        std::vector<Record> question{run.whole()};
        for (const auto & entry : entries) {
            question.push_back(entry.description.whole());
        }
        try {
            auto answers = ask_client(question);
            for (const auto & message : answers.front().list("log")) {
                get_base().get_logger()->log_line(libdnf5::Logger::Level::INFO, message);
            }
            return {answers.begin() + 1, answers.end()};
        } catch (const std::runtime_error & error) {  // going on could pass over a pin
            warn(
                get_base(),
                std::string("gitmeta: ") + error.what() +
                    "; --disable-plugin=gitmeta runs dnf5 without it, and without pins");
            Record refusal;
            refusal.add("load", "refused");
            return std::vector(entries.size(), refusal);
        }
    }

    /// Saves a new answer, if the client has said what it rests on.
    void remember(const Entry & entry) const {
        auto answer = entry.load->get_answer();
        if (is_warm || answer.list("input").empty()) {
            return;
        }
        std::optional<std::time_t> expires;
        const auto max_age = entry.repo->get_config().get_metadata_expire_option().get_value();
        if (answer.get("ages") == "1" && max_age >= 0) {
            expires = entry.repo->get_timestamp() + max_age;
        }
        if (answer.get("load") == "expired") {  // by now dnf5 has downloaded the metadata itself
            if (entry.repo->is_expired()) {
                return;  // or has failed to
            }
            answer.set("load", {"usual"});
        }
        answer.set("stamp", {});  // they hold for this load only
        entry.memo.save(std::move(answer), expires);
    }

    std::vector<Entry> entries;
    bool is_warm = false;
};

}  // namespace
}  // namespace gitmeta

#pragma GCC visibility push(default)

libdnf5::PluginAPIVersion libdnf_plugin_get_api_version() {
    return gitmeta::API_VERSION;
}

const char * libdnf_plugin_get_name() {
    return gitmeta::NAME;
}

libdnf5::plugin::Version libdnf_plugin_get_version() {
    return gitmeta::VERSION;
}

libdnf5::plugin::IPlugin * libdnf_plugin_new_instance(
    libdnf5::LibraryVersion, libdnf5::plugin::IPluginData & data, libdnf5::ConfigParser &) {
    return new (std::nothrow) gitmeta::Plugin(data);
}

void libdnf_plugin_delete_instance(libdnf5::plugin::IPlugin * plugin) {
    delete plugin;
}

#pragma GCC visibility pop
