#include "memo.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <tuple>

namespace fs = std::filesystem;

namespace gitmeta {
namespace {

using Statuses = std::map<std::string, struct stat>;

/// This only notices changes. Whoever can write a memo can write the cache too.
std::string digest(const std::string & text) {
    return std::to_string(std::hash<std::string>{}(text));
}

/// The status of each of these paths that exists, and of the entries of each that is a folder.
Statuses stat_all(const Strings & paths) {
    Statuses found;
    const auto add = [&found](const std::string & path) {
        if (struct stat status; stat(path.c_str(), &status) == 0) {
            found[path] = status;
        }
    };
    for (const auto & path : paths) {
        add(path);
        std::error_code error;
        for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
            add(entry->path());
        }
    }
    return found;
}

/// No program can change a file and keep its ctime.
std::string digest(const Statuses & statuses) {
    std::string text;
    for (const auto & [path, status] : statuses) {
        text += path + '\0' + std::to_string(status.st_ino) + ' ' +
                std::to_string(status.st_ctim.tv_sec) + '.' +
                std::to_string(status.st_ctim.tv_nsec) + '\0';
    }
    return digest(text);
}

std::string files_digest(const Statuses & inputs, const Record & answer) {
    return digest(inputs) + ' ' + digest(stat_all(answer.list("cache")));
}

bool covers(const Record & answer, const Strings & wants) {
    const auto covered = answer.list("covers");
    return std::ranges::all_of(
        wants, [&](const auto & want) { return std::ranges::count(covered, want) > 0; });
}

/// Only the owner can read the file, since an answer may hold the login for kept packages.
void replace_file(const fs::path & path, const std::string & text) {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    std::string draft = path.string() + ".XXXXXX";
    if (const int fd = mkstemp(draft.data()); fd >= 0) {
        const bool is_whole = write(fd, text.data(), text.size()) == std::ssize(text);
        if (close(fd) != 0 || !is_whole || rename(draft.c_str(), path.c_str()) != 0) {
            unlink(draft.c_str());
        }
    }
}

}  // namespace

Memo::Memo(const fs::path & repo_cache, const std::string & settings)
    : path(repo_cache.parent_path() / "gitmeta" / "dnf5" / repo_cache.filename()),
      settings_digest(digest(settings)) {
    clock_gettime(CLOCK_REALTIME_COARSE, &started);  // the clock that ctimes come from
}

std::optional<Record> Memo::recall(const Strings & wants, bool at_any_age) const {
    std::ifstream file(path);
    const auto records = parse_records({std::istreambuf_iterator<char>(file), {}});
    if (records.size() != 1) {
        return {};
    }
    const auto & answer = records.front();
    const auto expires = answer.get("expires");
    const bool is_fresh = expires.empty() || started.tv_sec < std::atoll(expires.c_str());
    const auto receipt = answer.get("receipt");  // the cache may have changed as it was saved
    const bool holds = (is_fresh || at_any_age) && answer.get("settings") == settings_digest &&
                       covers(answer, wants) &&
                       (receipt.empty() || access(receipt.c_str(), F_OK) == 0) &&
                       answer.get("files") == files_digest(stat_all(answer.list("input")), answer);
    return holds ? std::optional(answer) : std::nullopt;
}

void Memo::save(Record answer, std::optional<std::time_t> expires) const {
    const auto inputs = stat_all(answer.list("input"));
    for (const auto & [name, status] : inputs) {
        const auto & changed = status.st_ctim;
        const bool is_new =
            std::tie(changed.tv_sec, changed.tv_nsec) >= std::tie(started.tv_sec, started.tv_nsec);
        if (is_new && changed.tv_sec <= std::time(nullptr)) {  // else the clock was set back
            return;  // the client may have read it before the change
        }
    }
    answer.add("settings", settings_digest);
    answer.add("files", files_digest(inputs, answer));
    if (expires) {
        answer.add("expires", std::to_string(*expires));
    }
    replace_file(path, answer.render());
}

}  // namespace gitmeta
