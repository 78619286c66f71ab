// Remembering the client's answer for a repository, so that a warm run starts no process.
// The client says what its answer rests on; gitmeta_client/dnf5/memo.py describes those fields.

#pragma once

#include "record.hpp"

#include <ctime>
#include <filesystem>
#include <optional>

namespace gitmeta {

class Memo {
public:
    /// `settings` is all of the question that must be the same for an answer to hold again.
    /// Make the memo before asking the client: a file that changes after that voids its answer.
    Memo(const std::filesystem::path & repo_cache, const std::string & settings);

    /// The saved answer, if it covers all that this run wants and no file under it has changed.
    std::optional<Record> recall(const Strings & wants, bool at_any_age) const;

    /// Call this once dnf5 has loaded the cache, since loading changes it. A failure is ignored:
    /// without a memo, the next run only takes longer.
    void save(Record answer, std::optional<std::time_t> expires) const;

private:
    std::filesystem::path path;
    std::string settings_digest;
    std::timespec started;
};

}  // namespace gitmeta
